"""Lets an agent join or leave a running coalition, if the coalition can be proved again with it or without it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from cc2.errors import BadInput, NotFound, Refused

from ..calls import JournalEntry, StepChanges, StepRecord, ThreadHistory, step_id
from ..gate import IllegalMove
from ..registry import Registry, revocations
from ..runs import (
    MEMBERS,
    MemberChange,
    Pin,
    PinCache,
    applied_change,
    change_entry,
    checked_name,
    current_row,
    due_question,
    event_rows,
    missing_endings,
    notice_of,
    prove_change,
    question_entry,
    revisions_of,
    revocation_entry,
    save_step,
    steps_in,
    thread_events,
)
from ..store import Transaction, certificates
from ..store.repositories import notices, runs, steps, threads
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
        found = _LiveRun(tx, registry, run)
        if change.joins:
            change = _with_sources(tx, registry, found.pin, change)
    change = replace(change, told_after=len(found.team.require_follower().position.moves))
    found.suppose_queue_applied()
    proved = prove_change(found.team, change, found.in_force)

    with registry.store.write() as tx:
        rests = found.lock(tx)
        step = found.new_step(tx, MEMBERS, os.urandom(16).hex(), details=asdict(change))
        if rests:
            return found.write(tx, applied_change(found.team, step, *proved))
        sentence = f"{change.agent} is to {change.verb} {found.pin.name} before its next step"
        save_step(tx, step := step.changed(tx.now(), state="queued", sentence=sentence))
        return step


def take_in_revocations(registry: Registry, run: str) -> None:
    """Proves a coalition's run again and asks a person, if it rests between two steps. Any other does that itself."""
    with registry.store.read() as tx:
        found = _LiveRun(tx, registry, run)
        step = found.new_step(tx, MEMBERS, MEMBERS, str(found.history.overall.position))
    if not found.rested or (entry := revocation_entry(found.team, lambda: step, found.in_force)) is None:
        return
    with registry.store.write() as tx:
        if not found.lock(tx):
            return
        asked_before = found.team.last_revocation
        found.write(tx, entry._replace(step=replace(step, number=steps.last_number(tx, run) + 1)))
        if found.team.last_revocation != asked_before and (due := due_question(found.history, set())):
            question = found.new_step(tx, due.kind, "question", due.key, details={"needs_facts": []})
            notices.add(tx, notice_of(found.write(tx, question_entry(question, due.sentence, None))))


class _LiveRun:
    """A coalition's run as one transaction found it. It `rested` if nobody was taking it from one step to the next."""

    def __init__(self, tx: Transaction, registry: Registry, run: str) -> None:
        row = self._row = _require_live(runs.find(tx, run), run)
        self.pin = PinCache(registry).at(tx, row.generation, row.kind, row.agent)
        history = self.history = ThreadHistory(self.pin, thread_events(tx, row.thread), thread=row.thread)
        assert history.team is not None
        self.team, self.in_force = history.team, revocations.active(tx)
        self._length, self._queued = history.overall.position, steps_in(tx, run, "queued")
        history.advance(endings := missing_endings(tx, history))
        self.rested = _is_idle(row) and not (self._queued or endings) and self.team.is_between_steps

    def suppose_queue_applied(self) -> None:
        """Brings the history to where the run is expected to be when it comes to a new change."""
        self.team.suppose_step_ended()
        for step in self._queued:
            with suppress(IllegalMove):
                self.history.advance(
                    change_entry(self.team, step, self.in_force).events
                    if step.kind == MEMBERS
                    else [self.team.move(step.actor, step.tool, step.details["reported"])]
                )

    def lock(self, tx: Transaction) -> bool:
        """Locks the run, and says whether it still rests where it did. Only then may another add to its thread."""
        if self._row.is_guard:
            threads.lock(tx, self._row.thread)
        row = _require_live(current_row(tx, self._row.id), self._row.id)
        has_moved = steps_in(tx, row.id, "queued") or thread_events(tx, row.thread, since=self._length)
        return self.rested and _is_idle(row) and not has_moved

    def new_step(self, tx: Transaction, kind: str, *named: str, **fields: Any) -> StepRecord:
        row, number = self._row, steps.last_number(tx, self._row.id) + 1
        about: dict[str, Any] = {"run": row.id, "actor": row.agent, "revision": row.revision}
        return StepRecord(id=step_id(row.id, *named), kind=kind, number=number, **about, **fields)

    def write(self, tx: Transaction, entry: JournalEntry) -> StepRecord:
        row, decision, step = self._row, entry.decision, entry.step
        assert decision is not None
        threads.append_events(tx, event_rows(row.thread, self.history, entry.events, None))
        self.history.advance(entry.events)
        runs.set_members(tx, row.id, revisions_of(self.team))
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
            rule=decision.rule,
        )
        changes: StepChanges = {"sentence": decision.sentence, "rule": decision.rule, "certificate": issued.id}
        save_step(tx, step := step.changed(tx.now(), **(changes | entry.changes)))
        return step


def _is_idle(row: RunRow) -> bool:
    return row.is_guard or row.state in ("paused", "lost")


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
