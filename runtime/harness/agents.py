"""`harness.agents`: install, retire and run agents."""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, Unpack, cast

from ..composition import AgentSpec
from ..composition.reconcile import Composer, PendingRetirement
from ..runs import NO_RESUME, AgentEvent, AgentResult, RunOptions, checked_name
from .runs import Runs


class Agents:
    """Installs, retires and runs the agents of a harness."""

    def __init__(self, composer: Composer, runs: Runs) -> None:
        self._composer = composer
        self._runs = runs

    def install(self, spec: AgentSpec) -> AgentSpec:
        """Makes the spec the agent's revision from the next reconcile or run, even if the agent was retired."""
        self._composer.pending_agents.install(spec)
        return spec

    def replace(self, spec: AgentSpec) -> AgentSpec:
        """The same as `install`. Runs that have started stay on their revision."""
        return self.install(spec)

    def remove(self, name: str, *, reason: str = "", reviewer: str = "", with_coalitions: bool = False) -> bool:
        """Retires the agent, so that no new run selects it. False when it is unknown or retired already."""
        retirement = PendingRetirement(reason, reviewer, with_coalitions)
        return self._composer.pending_agents.remove(name, retirement, being_published=self._composer.busy)

    async def invoke(self, name: str, input: Any = None, **options: Unpack[RunOptions]) -> AgentResult:
        """Runs an agent, a coalition, or a registered runtime that has no spec."""
        if _is_resume_command(input):
            input, options = await self._as_resume(input, options)
        return await self._runs.invoke(name, input, **options)

    def stream(
        self,
        name: str,
        input: Any = None,
        *,
        stream_mode: str | Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[AgentEvent]:
        """Runs an agent as `invoke` does, and yields its events."""
        stream = self._stream_command if _is_resume_command(input) else self._runs.stream
        return stream(name, input, stream_mode=stream_mode, **options)

    async def _stream_command(
        self, name: str, command: Any, *, stream_mode: str | Sequence[str] | None, **options: Unpack[RunOptions]
    ) -> AsyncIterator[AgentEvent]:
        input, options = await self._as_resume(command, options)
        events = self._runs.stream(name, input, stream_mode=stream_mode, **options)
        async with aclosing(cast("AsyncGenerator[AgentEvent, None]", events)):
            async for event in events:
                yield event

    async def _as_resume(self, command: Any, options: RunOptions) -> tuple[Any, RunOptions]:
        """Turns a LangGraph `Command(resume=...)` into the `resume` option, if the thread has a live run.

        Otherwise the command stays the input, as it must for a checkpoint that was made without a harness.
        """
        thread = checked_name("a thread id", options.get("thread_id"))
        if thread is None or options.get("resume", NO_RESUME) is not NO_RESUME:
            return command, options
        if await self._runs.list(state="live", thread_id=thread, limit=1):
            return None, {**options, "resume": command}
        return command, options


def _is_resume_command(input: Any) -> bool:
    """Whether the input is a LangGraph resume command. If it is, the caller has already imported LangGraph."""
    command: Any = getattr(sys.modules.get("langgraph.types"), "Command", ())
    return isinstance(input, command) and input.resume is not None
