"""Queries for runs and steps, with secrets masked. To see dead workers' runs as lost, call `mark_lost` first."""

from collections import Counter
from collections.abc import Collection
from dataclasses import fields, replace
from typing import get_args

from cc2.errors import BadInput, NotFound
from cc2.runtime.calls import StepRecord
from cc2.runtime.store import ENCRYPTED, Transaction
from cc2.runtime.store.repositories import runs as run_repository
from cc2.runtime.store.repositories import steps as step_repository
from cc2.runtime.store.repositories.runs import RunRow

from .encrypted import column_value, without_thread_secrets
from .records import LIVE_STATES, RESUMABLE_STATES, Run, RunState
from .steps import find_step, open_steps, to_steps

STATES = ("live", *get_args(RunState))

_COPIED_COLUMNS = [each.name for each in fields(Run) if each.name not in ("members", "ready", "input", "output")]


def runs(
    tx: Transaction,
    *,
    state: str | None = None,
    kind: str | None = None,
    agent: str | None = None,
    revision: str | None = None,
    generation: int | None = None,
    thread_id: str | None = None,
    thread_start: str | None = None,
    user_ids: Collection[str] | None = None,
    ids: Collection[str] | None = None,
    since: float | None = None,
    until: float | None = None,
    before: str | None = None,
    limit: int = 50,
) -> list[Run]:
    """The matching runs, newest first. `agent` and `revision` also match the members of a coalition's run.

    `kind` says whether `agent` names an agent or a coalition. A run must have started from `since`, before `until`.
    """
    if kind not in (None, "agent", "coalition"):
        raise BadInput(f"a run is of an agent or a coalition, not of {kind}")
    if state is not None and state not in STATES:
        raise BadInput(f"no run can be {state}; the states are {', '.join(STATES)}")
    rows = run_repository.search(
        tx,
        states=None if state is None else LIVE_STATES if state == "live" else [state],
        live_only=state in ("live", *LIVE_STATES),
        kind=kind,
        agent=agent,
        revision=revision,
        generation=generation,
        thread_id=thread_id,
        thread_start=thread_start,
        user_ids=user_ids,
        ids=ids,
        from_id=_first_id_at(since),
        before=min(filter(None, (before, _first_id_at(until))), default=None),
        limit=limit,
    )
    return [_to_run(tx, row) for row in rows]


def run(tx: Transaction, run_id: str) -> Run:
    return _to_run(tx, run_repository.get(tx, run_id))


def ready_after(tx: Transaction, answered: StepRecord) -> str | None:
    """The run that can go on now that the step has been answered: its own, or a later one on its thread."""
    live = run_repository.live_on_thread(tx, run_repository.get(tx, answered.run).thread)
    return live.id if live is not None and _is_ready(live) else None


def live_counts(tx: Transaction) -> dict[str, int]:
    """How many runs are in each live state."""
    return dict.fromkeys(LIVE_STATES, 0) | Counter(row.state for row in run_repository.live_statuses(tx))


def holders(tx: Transaction) -> dict[int, int]:
    """How many live runs are pinned to each generation."""
    return dict(Counter(row.generation for row in run_repository.live_statuses(tx)))


def steps(tx: Transaction, run: str, *, after: int | None = None, limit: int | None = 500) -> list[StepRecord]:
    """A run's steps in order. `after` is the `number` of the last step of the previous page."""
    return _masked(tx, run, to_steps(tx, step_repository.of_run(tx, run, after=after or 0, limit=limit)))


def step(tx: Transaction, step_id: str) -> StepRecord:
    if (found := find_step(tx, step_id)) is None:
        raise NotFound(f"there is no call {step_id}; `cc2 runs` lists those that wait")
    return found if found.result is None else _masked(tx, found.run, [found])[0]


def named_step(tx: Transaction, name: str, state: str = "waiting") -> StepRecord:
    """The step that a person means by `name`: its own id, its run's id, or the engine's id of the call.

    The last two must fit exactly one step that waits for a person. Steps in `state` are preferred to others.
    """
    if step_repository.find(tx, name) is not None:
        return step(tx, name)
    if is_run := run_repository.status(tx, name) is not None:
        candidates = open_steps(tx, name)
    else:
        candidates = to_steps(tx, step_repository.open_by_call_id(tx, name)) if name else []
    candidates = [each for each in candidates if each.state == state] or candidates
    if len(candidates) > 1:
        listed = "".join(f"\n  {each.id}  {each.sentence}" for each in candidates[:20])
        raise BadInput(f"{name} could mean any of {len(candidates)} calls; name one:{listed}")
    if is_run and not candidates:
        raise NotFound(f"nothing in run {name} waits for a person")
    return candidates[0] if candidates else step(tx, name)


def waiting(tx: Transaction, run: str | None = None, *, limit: int | None = 100) -> list[StepRecord]:
    """The steps that wait for a person, oldest first."""
    return to_steps(tx, step_repository.all_open(tx, limit=limit)) if run is None else open_steps(tx, run)[:limit]


def waiting_count(tx: Transaction) -> int:
    return step_repository.count_open(tx)


def _first_id_at(time: float | None) -> str | None:
    """A run's id begins with its time."""
    return None if time is None else f"run_{min(max(round(time * 1e6), 0), 16**13 - 1):013x}"


def _to_run(tx: Transaction, row: RunRow) -> Run:
    given, output = column_value(tx, row.input), column_value(tx, row.output)
    if row.input.startswith(ENCRYPTED):
        given = given and given["shown"]
    if row.input.startswith(ENCRYPTED) or row.output.startswith(ENCRYPTED):
        given, output = without_thread_secrets(tx, row.thread, [given, output])
    return Run(
        **{name: getattr(row, name) for name in _COPIED_COLUMNS},
        ready=_is_ready(row),
        input=given,
        output=output,
        members=run_repository.members(tx, row.id) if row.kind == "coalition" else {},
    )


def _is_ready(row: RunRow) -> bool:
    return bool(row.ready) and row.state in RESUMABLE_STATES


def _masked(tx: Transaction, run_id: str, found: list[StepRecord]) -> list[StepRecord]:
    results = without_thread_secrets(tx, run_repository.get(tx, run_id).thread, [each.result for each in found])
    return [replace(each, result=result) for each, result in zip(found, results, strict=True)]
