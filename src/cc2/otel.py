"""Send runs and verdicts to OpenTelemetry."""

from cc2.runtime.otel import OpenTelemetrySink

__all__ = ["OpenTelemetrySink"]
