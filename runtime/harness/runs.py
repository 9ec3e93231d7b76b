"""`harness.runs`: the documented API for starting, answering and reading runs."""

import asyncio
import builtins
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from ..calls import Reviewer, StepRecord
from ..operations import answers, members, run_control
from ..runs import Run, RunManager, mark_lost, reads
from ..store import Transaction

T = TypeVar("T")

HOST = "the host"


class Runs(RunManager):
    """The run manager's `invoke`, `stream` and `resume`, with an operator's actions and queries.

    The actions are those of `operations`, which the command line and the dashboard use too. They and the queries work
    on the store, so they reach runs in any process. A `call` is a step or its id. Given the step itself, an answer is
    refused if the step has changed since it was read.
    """

    async def approve(
        self,
        call: str | StepRecord,
        *,
        arguments: Mapping[str, Any] | None = None,
        facts: Mapping[str, bool] | None = None,
        reason: str = "",
        reviewer: str = HOST,
        groups: Iterable[str] = (),
    ) -> StepRecord:
        """Records an approval, and resumes nothing. The step stays `waiting` until it has all that its rules need.

        `arguments` replaces the call's own, and is judged afresh. The caller vouches for `reviewer` and `groups`.
        """
        who = _stated(reviewer, groups)
        given: dict[str, Any] = {"arguments": arguments, "edit_mode": "unchecked", "facts": facts}
        return await self._answer(answers.approve, call, reason, who, **given)

    async def deny(
        self, call: str | StepRecord, *, reason: str = "", reviewer: str = HOST, groups: Iterable[str] = ()
    ) -> StepRecord:
        """Records a denial, and resumes nothing."""
        return await self._answer(answers.deny, call, reason, _stated(reviewer, groups))

    async def settle(
        self,
        call: str | StepRecord,
        *,
        happened: bool,
        result: Any = None,
        facts: Mapping[str, bool | float] | None = None,
        reason: str = "",
        reviewer: str = HOST,
    ) -> StepRecord:
        """Says whether a call of unknown outcome took effect. Either way it is never run again."""
        who = _stated(reviewer, ())
        return await self._answer(answers.settle, call, reason, who, happened=happened, result=result, facts=facts)

    async def cancel(self, run: str, *, reason: str = "", reviewer: str = HOST) -> Run:
        """Cancels a run. One in this process has ended on return; any other is `cancelling` until its worker stops."""
        store, known = self.services.store, self.services.redactor
        await store.call(run_control.cancel, store, run, reason=reason, reviewer=reviewer, known=known)
        await self.stop_cancelled(run)
        return await self.get(run)

    async def observe(self, run_id: str, actor: str, move: str, facts: Mapping[str, bool] | None = None) -> StepRecord:
        """Reports a move of the opposition to a coalition's run, which applies it before its next step."""
        store = self.services.store
        return await store.call(run_control.observe, store, run_id, actor, move, facts=facts)

    async def join(
        self, run: str, agent: str, *, facts: Mapping[str, bool] | None = None, reviewer: str = HOST
    ) -> StepRecord:
        """Makes an agent a member of a coalition's run, or raises `ChangeRefused` if the proof then fails.

        `facts` gives what only that agent knows. The step is `applied`, or `queued` until the run is between steps.
        """
        services = self.services
        return await asyncio.to_thread(members.join, services.registry, run, agent, facts=facts, reviewer=reviewer)

    async def leave(self, run: str, agent: str, *, reviewer: str = HOST) -> StepRecord:
        """Takes a member out of a coalition's run, on the same terms as `join`."""
        return await asyncio.to_thread(members.leave, self.services.registry, run, agent, reviewer=reviewer)

    async def list(
        self,
        *,
        state: str | None = None,
        agent: str | None = None,
        thread_id: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> builtins.list[Run]:
        """Runs, newest first. `state` may also be "live"; `before` is the last id of the previous page."""
        query = partial(reads.runs, state=state, agent=agent, thread_id=thread_id, before=before, limit=limit)
        return await self._read(query)

    async def get(self, run: str) -> Run:
        return await self._read(partial(reads.run, run_id=run))

    async def steps(self, run: str) -> builtins.list[StepRecord]:
        """All the run's steps, in order."""
        return await self._read(partial(reads.steps, run=run, limit=None))

    async def pending(self, run: str | None = None) -> builtins.list[StepRecord]:
        """The steps that wait for a person, oldest first."""
        return await self._read(partial(reads.waiting, run=run, limit=None))

    async def _read(self, query: Callable[[Transaction], T]) -> T:
        store = self.services.store
        await store.call(mark_lost, store)
        return await store.aread(query)

    async def _answer(
        self,
        action: Callable[..., answers.Answered],
        call: str | StepRecord,
        reason: str,
        reviewer: Reviewer,
        **answer: Any,
    ) -> StepRecord:
        step_id, version = (call.id, call.version) if isinstance(call, StepRecord) else (call, None)
        store, who = self.services.store, {"reason": reason, "reviewer": reviewer, "known": self.services.redactor}
        return (await store.call(action, store, step_id, expected_version=version, **who, **answer)).step


def _stated(reviewer: str | None, groups: Iterable[str]) -> Reviewer:
    """Names are compared as text, as a run's user is. One group may be given without a list."""
    if reviewer in (None, HOST):
        return Reviewer(HOST, identity="none")
    return Reviewer(str(reviewer), (groups,) if isinstance(groups, str) else tuple(map(str, groups)))
