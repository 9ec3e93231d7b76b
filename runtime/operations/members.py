"""Lets an agent join or leave a running coalition, if the coalition can be proved again with it or without it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from cc2.errors import BadInput, NotFound, Refused

from ..calls import JournalEntry, StepRecord, ThreadHistory, step_id
from ..gate import IllegalMove
from ..registry import Registry, Revocation, revocations
from ..runs import (
    MEMBERS,
    MemberChange,
    Pin,
    PinCache,
    applied_change,
    change_entry,
    checked_name,
    current_row,
    event_rows,
    missing_endings,
    prove_change,
    revisions_of,
    save_step,
    steps_in,
    thread_events,
)
from ..store import Transaction, certificates
from ..store.repositories import runs, steps, threads
from ..store.repositories.runs import RunRow


def join(
    registry: Registry, run: str, agent: str, *, facts: Mapping[str, bool] | None = None, reviewer: str
) -> StepRecord:
    """`facts` gives the present value of what only the joiner knows."""
    if not isinstance(facts := {} if facts is None else facts, Mapping):
        raise BadInput("facts= is a map from the names of facts to true or false")
    if wrong := [name for name, value in facts.items() if not isinstance(value, bool)]:
        raise BadInput(f"a joiner gives {wrong[0]} as true or false")
    return _change(registry, run, MemberChange(agent=_name(agent), joins=True, facts=dict(facts), reviewer=reviewer))


def leave(registry: Registry, run: str, agent: str, *, reviewer: str) -> StepRecord:
    return _change(registry, run, MemberChange(agent=_name(agent), joins=False, reviewer=reviewer))


def _name(agent: str) -> str:
    return checked_name("an agent's name", str(agent)) or ""


def _change(registry: Registry, run: str, change: MemberChange) -> StepRecord:
    """The change's step: `applied` if the run rests between two steps, and else `queued` for the run to prove again.

    The proof is made outside any transaction, since it may be long.
    """
    with registry.store.read() as tx:
        row = _require_live(runs.find(tx, run), run)
        pin = PinCache(registry).at(tx, row.generation, row.kind, row.agent)
        history = ThreadHistory(pin, thread_events(tx, row.thread), thread=row.thread)
        stored_length, queued, in_force = history.overall.position, steps_in(tx, run, "queued"), revocations.active(tx)
        history.advance(missing_endings(tx, history))
        if change.joins:
            change = _with_sources(tx, registry, pin, change)
    assert history.team is not None
    is_settled = not queued and history.overall.position == stored_length and history.team.is_between_steps
    _suppose_applied(history, queued, in_force)
    proved = prove_change(history.team, change, in_force)

    with registry.store.write() as tx:
        if row.is_guard:
            threads.lock(tx, row.thread)
        row = _require_live(current_row(tx, run), run)
        step = StepRecord(
            id=step_id(run, os.urandom(16).hex()),
            run=run,
            kind=MEMBERS,
            actor=row.agent,
            revision=row.revision,
            number=steps.last_number(tx, run) + 1,
            details=asdict(change),
        )
        has_moved = steps_in(tx, run, "queued") or thread_events(tx, row.thread, since=stored_length)
        if is_settled and not has_moved and (row.is_guard or row.state in ("paused", "lost")):
            return _apply(tx, row, history, applied_change(history.team, step, *proved))
        sentence = f"{change.agent} is to {change.verb} {row.agent} before its next step"
        save_step(tx, step := step.changed(tx.now(), state="queued", sentence=sentence))
        return step


def _require_live(row: RunRow | None, run: str) -> RunRow:
    if row is None:
        raise NotFound(f"there is no run {run}")
    if row.kind != "coalition":
        raise BadInput(f"run {run} is of the agent {row.agent}, and only a coalition's run has members")
    if row.live_thread is None:
        raise Refused(f"run {run} is {row.state}, so its members no longer change")
    return row


def _with_sources(tx: Transaction, registry: Registry, pin: Pin, change: MemberChange) -> MemberChange:
    if (view := registry.agent(tx, change.agent, pin.generation)) is None:
        raise BadInput(f"there is no agent {change.agent} in {pin.generation_id}, which this run is pinned to")
    secret = {name for each in view.verdict_plan.capabilities.values() for name in each.secret_arguments}
    if unprotected := sorted(secret - pin.secret_inputs):
        raise Refused(
            f"{change.agent} cannot join: it takes the secret {unprotected[0]}, and this run has stored its input "
            "and results without masking that; start a run of a coalition that has it as a member"
        )
    return replace(change, sources=dict(view.sources))


def _suppose_applied(history: ThreadHistory, queued: Sequence[StepRecord], in_force: Sequence[Revocation]) -> None:
    """Brings the history to where the run is expected to be when it comes to a new change."""
    assert history.team is not None
    history.team.suppose_step_ended()
    for step in queued:
        with suppress(IllegalMove):
            history.advance(
                change_entry(history.team, step, in_force).events
                if step.kind == MEMBERS
                else [history.team.move(step.actor, step.tool, step.details["reported"])]
            )


def _apply(tx: Transaction, row: RunRow, history: ThreadHistory, entry: JournalEntry) -> StepRecord:
    decision, step = entry.decision, entry.step
    assert decision is not None and history.team is not None
    threads.append_events(tx, event_rows(row.thread, history, entry.events, None))
    history.advance(entry.events)
    runs.set_members(tx, row.id, revisions_of(history.team))
    issued = certificates.append(
        tx,
        kind=decision.kind,
        outcome=decision.outcome,
        sentence=decision.sentence,
        data={"step": step.id, "thread": row.thread, "coalition": row.agent, **decision.data},
        agent=row.agent,
        revision=row.revision,
        generation=row.generation,
        run=row.id,
    )
    save_step(tx, step := step.changed(tx.now(), state="applied", sentence=decision.sentence, certificate=issued.id))
    return step
