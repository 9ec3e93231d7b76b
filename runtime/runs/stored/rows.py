"""Between the run tables and their records."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import bindparam, literal_column, select, update

from cc2.errors import NotFound
from cc2.runtime.calls.steps import MAY_HAVE_TAKEN_EFFECT, WITHDRAWN_STATES, StepNotes, StepRecord
from cc2.runtime.calls.values.storable import dumps
from cc2.runtime.store.keys import ENCRYPTED, Key
from cc2.runtime.store.repositories import progress
from cc2.runtime.store.run_tables import PINS, RUNS, STEPS
from cc2.runtime.store.statements import Statement, upsert_row
from cc2.runtime.store.transactions import Transaction

from .encrypted import column_value, for_people
from .records import Run
from .threads import thread_key

_STEP_FIELDS = tuple(entry.name for entry in fields(StepRecord) if entry.name != "notes")
_STEP_JSON = ("arguments", "facts", "details")
_RUN_FIELDS = tuple(entry.name for entry in fields(Run) if entry.name not in ("members", "ready", "input", "output"))

_RUN = select(RUNS).where(RUNS.c.id == bindparam("id"))
_READ_RUN, _LOCK_RUN = Statement(_RUN), Statement(_RUN.with_for_update())
_MEMBERS = Statement(select(PINS.c.agent, PINS.c.revision).where(PINS.c.run == bindparam("run")).order_by(PINS.c.agent))
_STEP = Statement(select(STEPS).where(STEPS.c.id == bindparam("id")))
SAVE_STEP = upsert_row(STEPS)
_OF_RUN = select(STEPS).where(STEPS.c.run == bindparam("run")).order_by(STEPS.c.number, STEPS.c.created_at)
_OPEN_STEPS = Statement(_OF_RUN.where(STEPS.c.open_since.is_not(None)))
_STEPS_IN = Statement(_OF_RUN.where(STEPS.c.state == bindparam("state")))
_OPEN_IN_STATE = Statement(
    select(STEPS, RUNS.c.agent, RUNS.c.thread_id, RUNS.c.tenant_id, RUNS.c.user_id)
    .join(RUNS, RUNS.c.id == STEPS.c.run)
    .where(STEPS.c.open_since.is_not(None), STEPS.c.state == bindparam("state"))
    .order_by(STEPS.c.open_since)
)
_WITHDRAW = Statement(
    update(STEPS)
    .where(
        STEPS.c.run == bindparam("of"),
        STEPS.c.ended_at.is_(None),
        STEPS.c.state.in_([literal_column(f"'{state}'") for state in WITHDRAWN_STATES]),
    )
    .values(
        state=literal_column("'cancelled'"),
        open_since=None,
        updated_at=bindparam("now"),
        ended_at=bindparam("now"),
        version=STEPS.c.version + literal_column("1"),
    )
)
_RELEASE = Statement(
    update(RUNS)
    .where(RUNS.c.id == bindparam("run"), RUNS.c.epoch == bindparam("held"), RUNS.c.state == bindparam("was"))
    .values({name: bindparam(name) for name in ("state", "live_thread", "output", "error", "updated_at", "ended_at")})
    .values(epoch=RUNS.c.epoch + literal_column("1"), lease_until=None)
)


def run_row(tx: Transaction, run_id: str, *, lock: bool = False) -> Any:
    """Whoever changes a run or a step that waits locks the run's row first."""
    if (row := tx.one(_LOCK_RUN if lock else _READ_RUN, id=run_id)) is None:
        raise NotFound(f"there is no run {run_id}; `cc2 runs` lists them")
    return row


def thread_of(row: Any) -> str:
    """A run that was given no thread has its own."""
    return str(row.thread_id or row.id)


def to_run(tx: Transaction, row: Any) -> Run:
    given, output = column_value(tx, row.input), column_value(tx, row.output)
    if row.input.startswith(ENCRYPTED):
        given = given and given["shown"]
    if row.input.startswith(ENCRYPTED) or row.output.startswith(ENCRYPTED):
        given, output = for_people(tx, thread_of(row), [given, output])
    return Run(
        **{name: getattr(row, name) for name in _RUN_FIELDS},
        ready=bool(row.ready) and row.state in ("paused", "lost"),
        input=given,
        output=output,
        members=dict(tx.all(_MEMBERS, run=row.id)) if row.kind == "coalition" else {},
    )


def release_run(
    tx: Transaction,
    run_id: str,
    *,
    epoch: int,
    was: str,
    state: str,
    thread: str | None,
    output: str = "null",
    error: str | None = None,
) -> bool:
    """Ends any lease on the run, if it is still as it was. With no `thread` to keep, the run is over."""
    now = tx.now()
    changes = {"state": state, "live_thread": thread, "output": output, "error": error, "updated_at": now}
    if not tx.run(_RELEASE, run=run_id, held=epoch, was=was, ended_at=now if thread is None else None, **changes):
        return False
    if thread is None:
        progress.forget(tx, run_id)
    return True


def to_step(tx: Transaction, row: Any) -> StepRecord:
    """With its result decrypted, secrets and all. `reads` gives steps as people may see them."""
    values = {name: getattr(row, name) for name in _STEP_FIELDS}
    values |= {name: json.loads(values[name]) for name in _STEP_JSON}
    values["result"], notes = column_value(tx, row.result), json.loads(row.kept)
    if row.result.startswith(ENCRYPTED):
        values["result"], notes["extra"] = values["result"] or (None, None)
    return StepRecord(**values, notes=StepNotes.from_json(notes))


def to_steps(tx: Transaction, rows: Sequence[Any]) -> list[StepRecord]:
    return [to_step(tx, row) for row in rows]


def find_step(tx: Transaction, step_id: str) -> StepRecord | None:
    row = tx.one(_STEP, id=step_id)
    return None if row is None else to_step(tx, row)


def step_row(step: StepRecord, key: Key | None) -> dict[str, Any]:
    row = {name: getattr(step, name) for name in _STEP_FIELDS} | outcome_columns(step, key)
    for name in ("arguments", "facts", "details"):
        row[name] = dumps(row[name])
    row["open_since"] = step.updated_at if step.open else None
    return row


def outcome_columns(step: StepRecord, key: Key | None) -> dict[str, str]:
    """`result` and `kept`. On an encrypted thread the engine's own form of the result is encrypted along with it."""
    if key is None or not _has_result(step):
        return {"result": dumps(step.result), "kept": dumps(step.notes.to_json())}
    kept = step.notes.to_json()
    result = key.encrypt_text(dumps([step.result, kept.pop("extra", None)]))
    return {"result": result, "kept": dumps(kept)}


def save_step(tx: Transaction, step: StepRecord) -> None:
    key = thread_key(tx, thread_of(run_row(tx, step.run))) if _has_result(step) else None
    tx.send(SAVE_STEP, **step_row(step, key))


def _has_result(step: StepRecord) -> bool:
    return step.result is not None or step.notes.extra is not None


def open_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    return to_steps(tx, tx.all(_OPEN_STEPS, run=run_id))


def steps_in(tx: Transaction, run_id: str, state: str) -> list[StepRecord]:
    return to_steps(tx, tx.all(_STEPS_IN, run=run_id, state=state))


def open_in_unnamed_threads(
    tx: Transaction, state: str, agent: str, tenant: str | None, user: str | None
) -> list[StepRecord]:
    """The steps that wait for a person in the runs of one agent, tenant and user that were given no thread."""
    rows = tx.all(_OPEN_IN_STATE, state=state)
    whose = (None, agent, tenant, user)
    return [to_step(tx, row) for row in rows if (row.thread_id, row.agent, row.tenant_id, row.user_id) == whose]


def cut_off_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    """The calls that must be settled before the run can go on."""
    return [step for step in steps_in(tx, run_id, "unknown") if step.holds_run]


def awaited_steps(tx: Transaction, run_id: str) -> list[StepRecord]:
    """What the run waits for, and then the calls of unknown outcome, of any run, that this waits because of."""
    own = [step for step in open_steps(tx, run_id) if step.state == "waiting" or step.holds_run]
    named = (find_step(tx, each) for each in dict.fromkeys(each for step in own for each in step.unknown_outcomes))
    return own + [step for step in named if step is not None and step.open and step not in own]


def withdraw_steps(tx: Transaction, run_id: str, *, completed: bool = False) -> None:
    """Closes what an ended run still had waiting. A call whose outcome is unknown stays for a person to settle."""
    for step in () if completed else steps_in(tx, run_id, "interrupted"):
        if step.notes.made_calls:
            message = f"{step.tool} was cancelled part of the way through. {MAY_HAVE_TAKEN_EFFECT}"
            notes = step.notes._replace(message=message, reported_status="cancelled")
            save_step(tx, step.changed(tx.now(), state="unknown", sentence=message, notes=notes))
    tx.send(_WITHDRAW, of=run_id, now=tx.now())
