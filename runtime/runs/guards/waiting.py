"""Finds a guard's call, and waits for a person's answer to it, with no lock, thread or connection held meanwhile."""

import asyncio
import time
from collections.abc import Iterator

from cc2.errors import BadInput
from cc2.runtime.calls import StepRecord
from cc2.runtime.store import Store
from cc2.runtime.store.repositories import guards
from cc2.runtime.store.repositories.erasing import erased_threads

from ..leases import current_row, expire_steps
from ..stored import find_step, recorded_key, require_tenant
from .journal import is_own_step, no_such_call
from .services import GuardIdentity
from .verdicts import step_of, still_waits

# The pause between two looks at the store: at first, and at most.
_FIRST_LOOK_SECONDS, _LOOK_SECONDS = 0.02, 0.4


def find_call(store: Store, guard: GuardIdentity, call_id: str) -> StepRecord:
    """The call of the guard's agent that has this id on its thread. Raises `NotFound`."""
    with store.lookup() as tx:
        if head := guards.head(tx, guard.thread, guard.live_name):
            require_tenant(guard.thread, head.tenant_id, guard.situation.tenant)
            # Without the key, a result would read as null.
            recorded_key(tx, head.fingerprint)
        else:
            erased_threads.refuse_if_erased(tx, guard.thread)
        step = find_step(tx, step_of(guard, str(call_id)))
        if step is None or not is_own_step(tx, guard, step):
            raise no_such_call(guard, call_id)
    return _as_of_now(store, step)


def _as_of_now(store: Store, step: StepRecord) -> StepRecord:
    """The step, once it has been cut off or denied if its time is up."""
    now = store.now()
    if step.is_overdue(now) or (step.state == "running" and (step.notes.due_at or 0) < now):
        with store.write() as tx:
            expire_steps(tx, current_row(tx, step.run))
            return find_step(tx, step.id) or step
    return step


class AnswerWaiter:
    """Waits for answers until so many seconds from now. A method gives the answered step, or None if time is up."""

    def __init__(self, store: Store, seconds: float) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
            raise BadInput(f"wait is a number of seconds, 0 or more, not {seconds!r}")
        self._store, self._deadline = store, time.monotonic() + seconds

    def answer(self, step_id: str) -> StepRecord | None:
        for pause in self._pauses():
            time.sleep(pause)
            if answered := self._if_answered(step_id):
                return answered
        return None

    async def aanswer(self, step_id: str) -> StepRecord | None:
        for pause in self._pauses():
            await asyncio.sleep(pause)
            if answered := await self._store.call(self._if_answered, step_id):
                return answered
        return None

    def _pauses(self) -> Iterator[float]:
        pause = _FIRST_LOOK_SECONDS
        while (left := self._deadline - time.monotonic()) > 0:
            yield min(left, pause)
            pause = min(1.5 * pause, _LOOK_SECONDS)

    def _if_answered(self, step_id: str) -> StepRecord | None:
        with self._store.lookup() as tx:
            if (step := find_step(tx, step_id)) is None or not still_waits(tx, step):
                return step
        return step if (step := _as_of_now(self._store, step)).state != "waiting" else None
