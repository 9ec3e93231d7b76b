"""`harness.agents`: install, retire and run agents."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Unpack

from .composition.composer import Composer
from .composition.draft import Retirement
from .composition.spec import AgentSpec
from .running.contract import AgentEvent, AgentResult
from .running.manager import RunOptions, Runs


class Agents:
    def __init__(self, composer: Composer, runs: Runs) -> None:
        self._composer = composer
        self._runs = runs

    def install(self, spec: AgentSpec) -> AgentSpec:
        """Makes the spec the agent's revision from the next reconcile or run, even if the agent was retired."""
        self._composer.roster.install(spec)
        return spec

    def replace(self, spec: AgentSpec) -> AgentSpec:
        """As `install`. Runs that have started stay on their revision."""
        return self.install(spec)

    def remove(self, name: str, *, reason: str = "", reviewer: str = "", with_coalitions: bool = False) -> bool:
        """Retires the agent, so that no new run selects it. False when it is unknown or retired already."""
        order = Retirement(reason, reviewer, with_coalitions)
        return self._composer.roster.remove(name, order, being_published=self._composer.mounter.busy)

    async def invoke(self, name: str, input: Any = None, **options: Unpack[RunOptions]) -> AgentResult:
        """Runs an agent, a coalition, or a registered runtime that has no spec."""
        return await self._runs.invoke(name, input, **options)

    def stream(
        self,
        name: str,
        input: Any = None,
        *,
        stream_mode: str | Sequence[str] | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[AgentEvent]:
        return self._runs.stream(name, input, stream_mode=stream_mode, **options)
