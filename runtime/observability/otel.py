"""Exports runs, verdicts and tools' executions as OpenTelemetry spans. It needs the `otel` extra."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cc2.errors import MissingExtraError

from .telemetry import RESUMES, RUN_SPAN, TOOL_SPAN

try:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise MissingExtraError("otel", "cc2.otel") from error

# No span or event of cc2's has 16 texts, so each stays under 64 KiB.
MAX_TEXT_BYTES = 4_000

# The names that OpenTelemetry's semantic conventions for generative AI have for cc2's attributes, by span.
_OF_AN_AGENT = {"agent": "gen_ai.agent.name", "thread_id": "gen_ai.conversation.id"}
_OF_A_TOOL = {
    "tool": "gen_ai.tool.name",
    "tool_description": "gen_ai.tool.description",
    "tool_call_id": "gen_ai.tool.call.id",
}
_CONVENTIONAL = {RUN_SPAN: _OF_AN_AGENT, TOOL_SPAN: _OF_AN_AGENT | _OF_A_TOOL}
_CONSTANTS = {
    RUN_SPAN: {"gen_ai.operation.name": "invoke_agent"},
    TOOL_SPAN: {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"},
}
_TRACEPARENT = "traceparent"
_PROPAGATOR = TraceContextTextMapPropagator()


class OpenTelemetrySink:
    """A sink for `harness.telemetry.add_sink`. By default it uses the global tracer provider."""

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("cc2", tracer_provider=provider)

    def event(self, name: str, attributes: Mapping[str, Any]) -> None:
        trace.get_current_span().add_event(f"cc2.{name}", _attributes(name, attributes))

    @contextmanager
    def span(self, name: str, attributes: Mapping[str, Any]) -> Iterator[str | None]:
        title = _value(f"execute_tool {attributes['tool']}") if name == TOOL_SPAN else f"cc2.{name}"
        links = [_link(earlier)] if (earlier := attributes.get(RESUMES)) else []
        with self._tracer.start_as_current_span(title, attributes=_attributes(name, attributes), links=links) as span:
            carrier: dict[str, str] = {}
            _PROPAGATOR.inject(carrier)
            yield carrier.get(_TRACEPARENT)
            span.set_attributes(_attributes(name, attributes))
            if "error" in attributes:
                span.set_status(trace.StatusCode.ERROR, _value(str(attributes["error"])))


def _link(traceparent: str) -> trace.Link:
    return trace.Link(trace.get_current_span(_PROPAGATOR.extract({_TRACEPARENT: traceparent})).get_span_context())


def _attributes(span: str, given: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: _value(value) for name, value in given.items() if value is not None}
    conventional = {**_CONVENTIONAL.get(span, {}), "error_type": "error.type"}
    return {
        **{f"cc2.{name}": value for name, value in values.items() if name not in ("tool_description", "error_type")},
        **{conventional[name]: value for name, value in values.items() if name in conventional},
        **_CONSTANTS.get(span, {}),
    }


def _value(value: Any) -> Any:
    """What an exporter can send: a number, or a bounded text that has a UTF-8 form."""
    if isinstance(value, bool | int | float):
        return value
    encoded = str(value).encode(errors="backslashreplace")
    return encoded[:MAX_TEXT_BYTES].decode(errors="ignore") + ("…" if len(encoded) > MAX_TEXT_BYTES else "")
