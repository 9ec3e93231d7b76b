"""Finds the earlier call that a call with no id stands for: one that has waited for a person, or one that it retries.

Nothing but time tells a retry from an equal call that is made beside the first, as a retry follows a timeout.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cc2.runtime.calls import StepRecord
from cc2.runtime.store.repositories import guards, runs

from ..stored import find_step, save_step, to_steps
from .journal import GuardJournal

# Equal calls that come within this time of each other were made together.
TOGETHER_SECONDS = 2
# How long the outcome of a call that was retried is kept for the next retry.
OWED_SECONDS = 600


class EqualCall(NamedTuple):
    """The call's stored step, if it has one. With `too_early`, that depends on whether another call ends soon."""

    step: StepRecord | None = None
    too_early: bool = False


def equal_call(journal: GuardJournal, fingerprints: Sequence[str], asked_at: float) -> EqualCall:
    tx, now = journal.tx, journal.services.store.now()
    found = to_steps(tx, guards.asked_as(tx, fingerprints, journal.guard.situation.user))
    if waited := [step for step in found if step.notes.runner is None]:
        return EqualCall(waited[0])
    too_early = False
    for step in found:
        if step.state != "running":
            _set_owed(journal, step, owed=False)
            if now - step.updated_at < OWED_SECONDS:
                return EqualCall(step)
        elif step.updated_at <= asked_at:
            # Another process may have been killed a moment ago, so its call is given time to end.
            is_ours = step.notes.runner == journal.services.process_id
            if (asked_at if is_ours else now) - step.updated_at >= TOGETHER_SECONDS:
                _set_owed(journal, step, owed=True)
                return EqualCall(step)
            too_early = too_early or not is_ours
    return EqualCall(too_early=too_early)


def _set_owed(journal: GuardJournal, step: StepRecord, *, owed: bool) -> None:
    """It leaves the step's times and version, as the call itself has not changed."""
    # Whoever cuts off a call locks its run's row first.
    runs.get(journal.tx, step.run, lock=True)
    step = find_step(journal.tx, step.id) or step
    save_step(journal.tx, replace(step, notes=step.notes._replace(answer_owed=owed)))
