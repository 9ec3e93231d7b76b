"""Loads and saves steps. Results come back decrypted, secrets included: `reads.py` gives steps to show to people."""

import json
from collections.abc import Iterable

from cc2.runtime.calls import (
    MAY_HAVE_TAKEN_EFFECT,
    WITHDRAWN_STATES,
    StepChanges,
    StepNotes,
    StepRecord,
    StepState,
    dumps,
)
from cc2.runtime.store import ENCRYPTED, Key, Transaction
from cc2.runtime.store.repositories import notices, runs, steps
from cc2.runtime.store.repositories.runs import RunRow
from cc2.runtime.store.repositories.steps import OutcomeColumns, StepRow

from .encrypted import column_value
from .notices import notice_of
from .threads import thread_key


def to_step(tx: Transaction, row: StepRow) -> StepRecord:
    values = row._asdict()
    del values["open_since"], values["due_at"], values["asked_as"], values["expires_at"]
    values |= {name: json.loads(values[name]) for name in ("arguments", "facts", "details")}
    values["result"], notes = column_value(tx, row.result), json.loads(values.pop("kept"))
    if row.result.startswith(ENCRYPTED):
        values["result"], notes["extra"] = values["result"] or (None, None)
    return StepRecord(**values, notes=StepNotes.from_json(notes))


def to_steps(tx: Transaction, rows: Iterable[StepRow]) -> list[StepRecord]:
    return [to_step(tx, row) for row in rows]


def step_row(step: StepRecord, key: Key | None) -> StepRow:
    return StepRow(
        id=step.id,
        run=step.run,
        number=step.number,
        kind=step.kind,
        call_id=step.call_id,
        actor=step.actor,
        revision=step.revision,
        tool=step.tool,
        version=step.version,
        created_at=step.created_at,
        certificate=step.certificate,
        rule=step.rule,
        reviewer=step.reviewer,
        reason=step.reason,
        details=dumps(step.details),
        arguments=dumps(step.arguments),
        expires_at=step.expires_at,
        **outcome_columns(step, key)._asdict(),
    )


def outcome_columns(step: StepRecord, key: Key | None) -> OutcomeColumns:
    """On an encrypted thread, the engine's own form of the result (`extra`) is encrypted along with the result."""
    notes = step.notes.to_json()
    if key is not None and _has_result(step):
        result = key.encrypt_text(dumps([step.result, notes.pop("extra", None)]))
    else:
        result = dumps(step.result)
    return OutcomeColumns(
        state=step.state,
        sentence=step.sentence,
        result=result,
        facts=dumps(step.facts),
        kept=dumps(notes),
        open_since=_open_since(step),
        updated_at=step.updated_at,
        ended_at=step.ended_at,
        due_at=step.notes.due_at if step.state == "running" else None,
        asked_as=step.notes.fingerprint if _answers_a_call_without_id(step) else None,
    )


def _answers_a_call_without_id(step: StepRecord) -> bool:
    """A refusal of a call that has an id is for that id alone. The rule on repeats takes over at an unknown outcome."""
    notes = step.notes
    if notes.runner is not None:
        return step.state == "running" or (notes.answer_owed and step.state in ("returned", "failed"))
    return notes.answer_owed and (notes.without_id or step.state != "refused")


def _open_since(step: StepRecord) -> float | None:
    """An approval that is not the last leaves a step in its place in the inbox."""
    if not step.open:
        return None
    return step.notes.wait.since if step.state == "waiting" and step.notes.wait else step.updated_at


def _has_result(step: StepRecord) -> bool:
    return step.result is not None or step.notes.extra is not None


def save_step(tx: Transaction, step: StepRecord) -> None:
    """Saves a step without checking any lease. The caller must have locked the run's row."""
    key = thread_key(tx, runs.get(tx, step.run).thread) if _has_result(step) else None
    steps.save(tx, step_row(step, key))


def save_unknown(tx: Transaction, step: StepRecord) -> None:
    """Saves a step whose outcome has just become unknown, with its notice."""
    save_step(tx, step)
    notices.add(tx, notice_of(step))


def find_step(tx: Transaction, step_id: str) -> StepRecord | None:
    row = steps.find(tx, step_id)
    return None if row is None else to_step(tx, row)


def find_steps(tx: Transaction, ids: Iterable[str]) -> list[StepRecord]:
    """Those of the steps that exist."""
    return [step for step_id in ids if (step := find_step(tx, step_id)) is not None]


def open_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    """The run's steps that wait for a person."""
    return to_steps(tx, steps.open_of_run(tx, run_id))


def steps_in(tx: Transaction, run_id: str, state: StepState) -> list[StepRecord]:
    return to_steps(tx, steps.in_state(tx, run_id, state))


def cut_off_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    """The calls that were in flight when the run was lost. They must be settled before it can go on."""
    return [step for step in steps_in(tx, run_id, "unknown") if step.holds_run]


def awaited_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    """The steps that the run waits for, and then the calls of unknown outcome, in any run, that those would repeat."""
    own = [step for step in open_steps(tx, run_id) if step.state == "waiting" or step.holds_run]
    repeated = find_steps(tx, dict.fromkeys(each for step in own for each in step.unknown_outcomes))
    return own + [step for step in repeated if step.open and step not in own]


def withdraw_steps(tx: Transaction, run_id: str, *, completed: bool = False) -> None:
    """Cancels the unfinished steps of a run that has ended. A call that may have had an effect stays to be settled."""
    for step in () if completed else steps_in(tx, run_id, "interrupted"):
        if changes := cut_short(step):
            save_unknown(tx, step.changed(tx.now(), **changes))
    steps.cancel_unfinished(tx, run_id, WITHDRAWN_STATES)


def cut_short(step: StepRecord) -> StepChanges | None:
    """The changes to a withdrawn call that has had part of its effect, or None for any other step."""
    if step.state != "interrupted" or not step.notes.made_calls:
        return None
    message = f"{step.tool} was cancelled part of the way through. {MAY_HAVE_TAKEN_EFFECT}"
    return {
        "state": "unknown",
        "sentence": message,
        "notes": step.notes._replace(message=message, reported_status="cancelled"),
    }


def ready_after_answer(tx: Transaction, run: RunRow, asked: StepRecord) -> None:
    """Marks each run that was waiting for an answer to `asked`, a step of `run`, as ready for a worker.

    A run goes on past a call that timed out, so it waits for that call only if it has tried to repeat it.
    """
    if run.thread_id is None and asked.state == "unknown":
        for step in to_steps(tx, steps.open_without_thread(tx, "waiting", run.agent, run.tenant_id, run.user_id)):
            if asked.id in step.unknown_outcomes and not cut_off_steps(tx, step.run):
                runs.set_ready(tx, step.run)
    if (live := runs.live_on_thread(tx, run.thread)) is None or cut_off_steps(tx, live.id):
        return
    is_own_step = live.id == run.id and (asked.state == "waiting" or asked.holds_run)
    if is_own_step or any(asked.id in step.unknown_outcomes for step in open_steps(tx, live.id)):
        runs.set_ready(tx, live.id)
