"""Send runs and verdicts to OpenTelemetry."""

from cc2.runtime.observability.otel import OpenTelemetrySink

__all__ = ["OpenTelemetrySink"]
