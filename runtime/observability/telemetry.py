"""Records events and spans with secrets masked, and passes them on to sinks."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

from .redaction import Redactor

MAX_EVENTS = 2_000

RUN_SPAN = "agent.run"
TOOL_SPAN = "tool.execute"
# The attribute of a resumed run's span that holds the `traceparent` of the run's first span.
RESUMES = "resumes"

log = logging.getLogger("cc2")


class TelemetryEvent(NamedTuple):
    """A recorded event or finished span. `time` is in seconds since the epoch."""

    name: str
    attributes: Mapping[str, Any]
    time: float


class TelemetrySink(Protocol):
    """A receiver of events and spans, such as an exporter. Its failures are logged and never stop a run."""

    def event(self, name: str, attributes: Mapping[str, Any]) -> None: ...

    def span(self, name: str, attributes: Mapping[str, Any]) -> AbstractContextManager[object]:
        """Opens a span. `attributes` grows meanwhile, so read it again on exit. A failure is its `error` key.

        Entering it may give the span's W3C `traceparent`.
        """


class OpenSpan(NamedTuple):
    """A span that has not ended. It has a `traceparent` if a sink traces it."""

    attributes: dict[str, Any]
    traceparent: str | None

    def fail(self, error_type: str, message: str | None = None) -> None:
        self.attributes.update(error_type=error_type, error=message or error_type)


class Telemetry:
    """The events of one harness. It keeps the last `MAX_EVENTS` in memory."""

    def __init__(self, redactor: Redactor | None = None) -> None:
        self.redactor = Redactor() if redactor is None else redactor
        self.sinks: tuple[TelemetrySink, ...] = ()
        self._events: deque[TelemetryEvent] = deque(maxlen=MAX_EVENTS)

    @property
    def events(self) -> list[TelemetryEvent]:
        return list(self._events)

    def named(self, name: str) -> list[TelemetryEvent]:
        return [event for event in self.events if event.name == name]

    def add_sink(self, sink: TelemetrySink) -> None:
        self.sinks += (sink,)

    def event(self, name: str, /, **attributes: Any) -> None:
        attributes = self.redactor.value(attributes)
        self._remember(name, attributes)
        for sink in self.sinks:
            with self._logging_sink_failure():
                sink.event(name, attributes)

    @contextmanager
    def span(self, name: str, /, **attributes: Any) -> Iterator[OpenSpan]:
        """Times a block. When it ends, it is remembered as an event with `duration_seconds` and any `error`."""
        attributes, started = self.redactor.value(attributes), time.perf_counter()
        sink_spans, traceparent = self._open_in_sinks(name, attributes) if self.sinks else (None, None)
        span = OpenSpan(attributes, traceparent)
        try:
            yield span
        except BaseException as error:
            span.fail(type(error).__name__, self.redactor.error(error))
            raise
        finally:
            attributes["duration_seconds"] = time.perf_counter() - started
            self._remember(name, attributes)
            # Sinks are not shown the exception, whose text may contain a secret.
            if sink_spans is not None:
                with self._logging_sink_failure():
                    sink_spans.close()

    def instant(self, name: str, attributes: dict[str, Any]) -> None:
        """Records a span of no length, for something that has already happened."""
        if self.sinks:
            with self.span(name, **attributes):
                pass
        else:
            self._remember(name, {**self.redactor.value(attributes), "duration_seconds": 0.0})

    def warn(self, name: str, message: str, /, **attributes: Any) -> None:
        """Records and logs a failure that has no caller to be raised to."""
        log.warning("%s", self.redactor.text(message))
        self.event(name, message=message, **attributes)

    def _open_in_sinks(self, name: str, attributes: Mapping[str, Any]) -> tuple[ExitStack, str | None]:
        spans, traceparent = ExitStack(), None
        for sink in self.sinks:
            with self._logging_sink_failure():
                if isinstance(given := spans.enter_context(sink.span(name, attributes)), str):
                    traceparent = traceparent or given
        return spans, traceparent

    def _remember(self, name: str, attributes: Mapping[str, Any]) -> None:
        self._events.append(TelemetryEvent(name, attributes, time.time()))

    @contextmanager
    def _logging_sink_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.warning("a telemetry sink failed: %s", self.redactor.error(error))
