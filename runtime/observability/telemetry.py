"""Events and spans, redacted, kept for a while in memory and passed on to any sinks."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from types import TracebackType
from typing import Any, NamedTuple, Protocol, Self

from .redaction import Redactor

KEPT_EVENTS = 2_000

log = logging.getLogger("cc2")


class TelemetryEvent(NamedTuple):
    name: str
    attributes: Mapping[str, Any]
    time: float


class TelemetrySink(Protocol):
    def event(self, name: str, attributes: Mapping[str, Any]) -> None: ...

    def span(self, name: str, attributes: Mapping[str, Any]) -> AbstractContextManager[object]:
        """`attributes` is live: read it again on exit. A failure is its `error` key, never an exception."""


class Telemetry:
    def __init__(self, redactor: Redactor | None = None) -> None:
        self.redactor = Redactor() if redactor is None else redactor
        self.sinks: tuple[TelemetrySink, ...] = ()
        self._events: deque[TelemetryEvent] = deque(maxlen=KEPT_EVENTS)

    @property
    def events(self) -> list[TelemetryEvent]:
        return list(self._events)

    def named(self, name: str) -> list[TelemetryEvent]:
        return [event for event in self.events if event.name == name]

    def add_sink(self, sink: TelemetrySink) -> None:
        self.sinks += (sink,)

    def event(self, name: str, /, **attributes: Any) -> None:
        attributes = self.redactor.value(attributes)
        self.keep(name, attributes)
        for sink in self.sinks:
            try:
                sink.event(name, attributes)
            except Exception as error:
                self.sink_failed(error)

    def span(self, name: str, /, **attributes: Any) -> "TelemetrySpan":
        return TelemetrySpan(self, name, self.redactor.value(attributes))

    def instant(self, name: str, attributes: dict[str, Any]) -> None:
        """A span for what is already over."""
        if self.sinks:
            with self.span(name, **attributes):
                pass
        else:
            self.keep(name, {**self.redactor.value(attributes), "duration_seconds": 0.0})

    def warn(self, name: str, message: str, /, **attributes: Any) -> None:
        """A failure that nobody is waiting to hear of: it goes to the log as well."""
        log.warning("%s", self.redactor.text(message))
        self.event(name, message=message, **attributes)

    def keep(self, name: str, attributes: Mapping[str, Any]) -> None:
        self._events.append(TelemetryEvent(name, attributes, time.time()))

    def sink_failed(self, error: Exception) -> None:
        log.warning("a telemetry sink failed: %s", self.redactor.error(error))


class TelemetrySpan:
    """Becomes an event when it ends, with `duration_seconds` and any `error`."""

    __slots__ = ("_attributes", "_name", "_open", "_started", "_telemetry")

    def __init__(self, telemetry: Telemetry, name: str, attributes: dict[str, Any]) -> None:
        self._telemetry = telemetry
        self._name = name
        self._attributes = attributes
        self._open = ExitStack() if telemetry.sinks else None
        self._started = time.perf_counter()

    def set(self, **attributes: Any) -> None:
        self._attributes.update(self._telemetry.redactor.value(attributes))

    def __enter__(self) -> Self:
        if self._open is not None:
            for sink in self._telemetry.sinks:
                try:
                    self._open.enter_context(sink.span(self._name, self._attributes))
                except Exception as error:
                    self._telemetry.sink_failed(error)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._attributes["duration_seconds"] = time.perf_counter() - self._started
        if error is not None:
            self._attributes["error"] = self._telemetry.redactor.error(error)
        self._telemetry.keep(self._name, self._attributes)
        if self._open is not None:
            try:
                self._open.close()
            except Exception as failure:
                self._telemetry.sink_failed(failure)
