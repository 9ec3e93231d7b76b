"""Closes a guard, and judges the rules that must be met when a run ends."""

from functools import partial

from cc2.runtime.calls import StepRecord, dumps, step_id
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import guards, runs
from cc2.runtime.store.repositories.runs import RunRow

from ..dispatch import end_entry
from ..errors import RunFailed
from ..leases import end_guard
from ..stored import save_step
from .decisions import CallWaiting
from .journal import GuardJournal
from .teams import catch_up


def close_guard(journal: GuardJournal, error: BaseException | None) -> StepRecord | RunFailed | None:
    """Gives the question for a person, if a shield is unmet, or the error to raise, if a floor is."""
    tx, head, guard = journal.tx, journal.head, journal.guard
    if head is None or head.run is None or (row := runs.get(tx, head.run, lock=True)).state != "running":
        return None
    pin = journal.services.pins.at(tx, row.generation, row.kind, row.agent)
    if error is not None and not isinstance(error, CallWaiting):
        journal.read(pin, row.id)
        state = "failed" if isinstance(error, Exception) else "abandoned"
        end_guard(tx, row, state, journal.claim.masker.error(error))
        return None
    if not pin.judges_the_end or head.holder is not None:
        end_guard(tx, row, "completed")
        return None
    journal.read(pin, row.id)
    journal.record_endings()
    catch_up(journal)
    history, number = journal.claim.history, journal.claim.last_step_number + 1
    step = partial(StepRecord, id=step_id(row.id, "end"), run=row.id, number=number, revision=row.revision)
    if (
        entry := end_entry(journal.claim, lambda kind, actor: step(kind=kind, actor=actor or pin.name), tx.now())
    ) is None:
        end_guard(tx, row, "completed")
        return None
    if (
        guard.agent in guards.agents_of_others(tx, guard.thread, row.id)
        or any(not history.unknown.is_open(call) for call in history.overall.open_calls)
        or guards.has_waiting_call(tx, guard.thread)
    ):
        output = dumps("A rule for the end of a run is not met yet. The thread's last guard to close is judged by it.")
        end_guard(tx, row, "completed", output=output)
        return None
    if entry.decision is not None and (actor := entry.decision.actor) is not None:
        journal.services.registry.keep_plan_in(tx, actor.gate.plan, actor.digest)
    prepared = journal.prepare(entry, unless_revoked=False)
    if not journal.apply(prepared):
        return None
    if prepared.step.state == "applied":
        end_guard(tx, row, "completed")
        return None
    if prepared.step.state == "waiting":
        # Under a name of its own, so that it stands in the way of no later guard.
        runs.release(tx, row.id, epoch=row.epoch, was="running", state="paused", thread=f"\n{row.id}\n")
        return prepared.step
    message = prepared.step.notes.message or prepared.step.sentence
    end_guard(tx, row, "failed", message)
    return RunFailed(message, row.id)


def end_after_answer(tx: Transaction, row: RunRow, question: StepRecord) -> None:
    """Ends a guard that had paused on that question, which a person has just answered.

    A coalition's guard stays open while it asks, and goes on unless the answer is no.
    """
    if question.state == "approved" and question.id != step_id(row.id, "end"):
        return
    if question.state == "approved":
        save_step(tx, question.changed(tx.now(), state="applied"))
        end_guard(tx, row, "completed")
    else:
        end_guard(tx, row, "failed", question.notes.message or question.sentence)
