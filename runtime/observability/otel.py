"""Exports runs and verdicts as OpenTelemetry spans. It needs the `otel` extra."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cc2.errors import MissingExtraError

try:
    from opentelemetry import trace
except ImportError as error:
    raise MissingExtraError("otel", "cc2.otel") from error


class OpenTelemetrySink:
    """A sink for `harness.telemetry.add_sink`. By default it uses the global tracer provider."""

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("cc2", tracer_provider=provider)

    def event(self, name: str, attributes: Mapping[str, Any]) -> None:
        trace.get_current_span().add_event(f"cc2.{name}", _attributes(attributes))

    @contextmanager
    def span(self, name: str, attributes: Mapping[str, Any]) -> Iterator[None]:
        with self._tracer.start_as_current_span(f"cc2.{name}", attributes=_attributes(attributes)) as span:
            yield
            span.set_attributes(_attributes(attributes))
            if "error" in attributes:
                span.set_status(trace.StatusCode.ERROR, str(attributes["error"]))


def _attributes(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"cc2.{name}": value if isinstance(value, str | bool | int | float) else str(value)
        for name, value in given.items()
        if value is not None
    }
