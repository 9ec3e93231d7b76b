"""The contract between the harness and an execution engine, which users know as a runtime."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Final, Protocol, runtime_checkable

from ..calls import StepRecord
from .claim import EmittedEvent
from .context import HarnessRunContext


class _Absent(Enum):
    NO_RESUME = "no resume value"


NO_RESUME: Final = _Absent.NO_RESUME

# The kind of the last event of a runtime's stream, which holds its AgentResult. Callers do not see it.
RESULT: Final = "cc2.result"
# In the `response_metadata` of a tool's message, if the tool has `return_direct`: its result is the agent's answer.
RETURNED_DIRECTLY: Final = "cc2_return_direct"


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentRequest:
    """What an engine is asked to run.

    With `resuming`, it goes on from its checkpoint, and `input` is what the run first started with.
    A callee has no `resume`. It has the `answers` with which its run was resumed, by the id of the interrupt.
    """

    input: Any = None
    thread_id: str | None = None
    resume: Any = NO_RESUME
    resuming: bool = False
    stream_mode: str | Sequence[str] | None = None
    event: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    answers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_resume(self) -> bool:
        return self.resume is not NO_RESUME


@dataclass(frozen=True, slots=True)
class AgentInterrupt:
    """One reason why a run has paused: a question from its graph, or a step that waits for a person."""

    value: Any
    interrupt_id: str | None = None


@dataclass(frozen=True, slots=True)
class AgentResult:
    """How a run ended or paused. A runtime gives `output`, `interrupts` and `metadata`, and the harness the rest.

    `events` are those that the run has emitted, and `pending` is what waits for a person.
    """

    agent: str = ""
    generation_id: str = ""
    run_id: str = ""
    output: Any = None
    thread_id: str | None = None
    interrupts: tuple[AgentInterrupt, ...] = ()
    duration_seconds: float = 0.0
    metadata: Mapping[str, Any] = field(default_factory=dict)
    agent_revision: str | None = None
    events: tuple[EmittedEvent, ...] = ()
    pending: tuple[StepRecord, ...] = ()
    facts: Mapping[str, bool | None] = field(default_factory=dict)
    # From the runtime: that the last message is the agent's own, whatever role it has.
    ends_with_answer: bool = field(default=False, repr=False, compare=False)

    @property
    def interrupted(self) -> bool:
        return bool(self.interrupts)

    def resume_values(self) -> list[Any]:
        """What each interrupt asked."""
        return [interrupt.value for interrupt in self.interrupts]

    @property
    def messages(self) -> list[Any]:
        found = self.output.get("messages") if isinstance(self.output, Mapping) else self.output
        return list(found) if isinstance(found, list) else []

    @property
    def text(self) -> str | None:
        """The last text that the agent has given since the user's last message, or None."""
        if self.ends_with_answer:
            return _text_of(_field(self.messages[-1], "content")) or None
        for message in reversed(self.messages):
            role = _field(message, "role") or _field(message, "type")
            if role in ("user", "human", "HumanMessageChunk"):
                break
            if role in ("tool", "ToolMessageChunk", "function", "system", "developer") and not _is_direct(message):
                continue
            if text := _text_of(_field(message, "content")):
                return text
        return None


def _field(message: Any, name: str) -> Any:
    """Of a message or a content block, which may be an object, a map or a pair of a role and a content."""
    if isinstance(message, tuple):
        message = dict(zip(("role", "content"), message, strict=False))
    return message.get(name) if isinstance(message, Mapping) else getattr(message, name, None)


def _is_direct(message: Any) -> bool:
    return bool(_field(_field(message, "response_metadata"), RETURNED_DIRECTLY))


def _text_of(content: Any) -> str:
    """Without the blocks that hold reasoning, images or tool calls."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    text = _field(content, "text") if _field(content, "type") in ("text", "output_text") else content
    return text if isinstance(text, str) else ""


@dataclass(frozen=True, slots=True)
class AgentEvent:
    """One item of a run's stream. A runtime gives `kind` and `data`, and the harness the rest."""

    kind: str
    data: Any = None
    agent: str = ""
    agent_revision: str | None = None
    generation_id: str = ""
    run_id: str = ""
    thread_id: str | None = None


@runtime_checkable
class AgentRuntime(Protocol):
    """An execution engine. It may also have these members:

    - `version`: a run is pinned to it, and resumes on no other.
    - `async check_resume(request, run_context)`: raises to refuse a resume, which leaves the run as it was.
    - `async stop_run(run_context)`: called when the run fails or is abandoned, while it still holds its thread.
    - `restore_output(stored)`: turns a run's stored output back into the engine's types, for a repeated request.
    - `outlasts_store`: true if it may keep paused threads that the store does not know. A resume of such a thread is
      then a new run, whose request has the `resume` value and goes to `check_resume` first.
    """

    @property
    def name(self) -> str: ...

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult: ...

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncIterator[AgentEvent]: ...
