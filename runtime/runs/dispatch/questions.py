"""The steps of a run that are not tool calls: questions to a person, and the opposition's moves."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

from cc2.compiler.model import Deliberate
from cc2.runtime.calls import (
    LONGEST_RULE,
    ApprovalWait,
    CertifiedDecision,
    Delegation,
    JournalEntry,
    Judgment,
    Moment,
    StepAnswered,
    StepChanges,
    StepNotes,
    StepRecord,
    StepState,
    Waiting,
    bounded,
    expiry_entry,
    judge,
    readable,
    step_id,
)
from cc2.runtime.gate import CallEnded, Deliberation, EndOfRun, IllegalMove

from ..claim import RunClaim
from .journal import RunJournal

# The kind of question that is asked at the end of a run, by the gate that escalated it.
_END_KINDS = {"shield": "unmet_shield", "escalate": "low_confidence", "goal": "obligation"}
_STATES: Mapping[str, StepState] = {"allow": "applied", "escalate": "waiting", "deny": "denied"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """A person's answer to a question, with the facts that they gave."""

    approved: bool
    reviewer: str
    reason: str
    facts: Mapping[str, bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservedMove:
    """A move of the opposition that the host has reported. `facts` is how its `may_` facts turned out."""

    step: str
    actor: str
    move: str
    facts: Mapping[str, bool]


class RunQuestions:
    """Stores one run's questions, reads their answers and applies its moves. Hold the journal's lock for each.

    With a `delegation` they are that callee's questions, and `fail` stops the callee alone.
    """

    def __init__(
        self, journal: RunJournal, delegation: Delegation | None = None, fail: Callable[[str], NoReturn] | None = None
    ) -> None:
        self._journal, self._claim = journal, journal.claim
        self._delegation, self._fail = delegation, fail or journal.fail
        self.end_was_judged = self._claim.resumed_from is not None and self._id("end") in self._claim.step_ids

    async def ask(
        self, key: str, kind: str, sentence: str, rule: str | None, details: Mapping[str, Any], facts: Sequence[str]
    ) -> Answer | Waiting:
        journal, masker, identity = self._journal, self._claim.masker, self._id("question", key)
        if (step := await journal.find(identity)) is None:
            details = bounded(masker.shown(readable({**details, "needs_facts": list(facts)}))) or {}
            step = self._new_step(identity, kind=kind, details=details)
            step = await journal.write(question_entry(step, masker.text(sentence), rule))
        return await self._answer(step)

    async def recover(self, call_id: str, sentence: str, facts: Sequence[str]) -> Answer | Waiting:
        """Asks what became of a coalition's failed step. If its outcome is unknown, settling it is an answer too."""
        while True:
            with suppress(StepAnswered):
                return await self._recover(call_id, sentence, facts)

    async def _recover(self, call_id: str, sentence: str, facts: Sequence[str]) -> Answer | Waiting:
        journal, history = self._journal, self._claim.history
        call = await journal.find(call_id)
        if call is None or (status := call.notes.reported_status) is None:
            return await self.ask(call_id, "failed_step", sentence, None, {}, facts)
        question = await journal.find(self._id("question", call_id))
        if call.state == "unknown" or (question is not None and question.state == "refused"):
            answer = await self.ask(call_id, "failed_step", sentence, None, {"unknown_outcomes": [call_id]}, facts)
            if isinstance(answer, Answer) and answer.approved:
                changes: StepChanges = {"state": status, "reviewer": answer.reviewer, "reason": answer.reason}
                ending = CallEnded(id=call_id, ending="raised", changes=answer.facts)
                await journal.write(JournalEntry(call, changes, events=[ending]))
            return answer
        if question is not None and question.state in ("waiting", "approved"):
            await journal.write(JournalEntry(question, {"state": "cancelled"}))
        if (start := history.overall.open_calls.get(call_id)) and (settled := history.ending(start, call)):
            await journal.write(JournalEntry(call, {}, events=[settled]))
        return Answer(approved=True, reviewer=call.reviewer or "", reason=call.reason or "", facts={})

    async def deliberate(self, key: str, asked: Deliberate) -> bool | Waiting:
        claim, identity = self._claim, self._id("deliberate", key)
        if (step := await self._journal.find(identity)) is None:
            path = self._delegation.path if self._delegation else None
            situation = self._delegation.situations[-1] if self._delegation else claim.situation
            new, actor = self._new_step(identity, kind="deliberate"), claim.actor(path)

            def entry_at(moment: Moment) -> JournalEntry:
                question = Deliberation(asked, replace(situation, now=moment.now))
                return _entry(new, judge(actor, moment.reading(claim.history.of(path)), question, claim.masker))

            step = await self._journal.write(Judgment(new, actor, entry_at))
        answer = await self._answer(step)
        return answer if isinstance(answer, Waiting) else answer.approved

    async def judge_end(self) -> Waiting | None:
        """An unmet floor fails the run. A person may accept an unmet shield, or a last step of low confidence."""
        claim, identity = self._claim, self._id("end")
        if (step := await self._journal.find(identity)) is None:
            new_step = partial(self._new_step, identity)
            if (entry := end_entry(claim, new_step, self._journal.now(), self._delegation)) is None:
                return None
            step = await self._journal.write(entry)
        if isinstance(answer := await self._answer(step), Waiting):
            return answer
        if not answer.approved:
            self._fail(step.notes.message or step.sentence)
        return None

    async def apply_move(self, step: StepRecord) -> ObservedMove | Waiting | None:
        """None if the program does not allow the queued move, and a person has let the run go on without it."""
        try:
            if self.id_of(step.id) in self._claim.step_ids:
                raise IllegalMove("it was not allowed when it was made")
            entry = move_entry(self._claim, step)
        except IllegalMove as error:
            return await self._set_aside(step, str(error))
        await self._journal.write(entry)
        return ObservedMove(step=step.id, actor=step.actor, move=step.tool, facts=step.details["reported"])

    async def _set_aside(self, move: StepRecord, why: str) -> Waiting | None:
        details = {"actor": move.actor, "move": move.tool}
        answer = await self.ask(move.id, "illegal_move", not_allowed(move, why), None, details, ())
        if isinstance(answer, Waiting):
            return answer
        await self._journal.write(set_aside_entry(move))
        if not answer.approved:
            self._journal.fail(f"{answer.reviewer} stopped the run after {move.actor} did {move.tool}")
        return None

    def id_of(self, key: str) -> str:
        """The id of the step of the question with that key."""
        return self._id("question", key)

    async def _answer(self, step: StepRecord) -> Answer | Waiting:
        if step.is_overdue(self._journal.now()):
            try:
                step = await self._journal.write(expiry_entry(step))
            except StepAnswered:
                return await self._answer(*await self._journal.find_all([step.id]))
        if step.open:
            return step.as_waiting()
        facts = {name: bool(value) for name, value in step.facts.items()}
        if step.state == "approved":
            # An ending that matches no call only changes facts.
            events = [CallEnded(id=step.id, ending="raised", changes=facts)] if facts else []
            step = await self._journal.write(JournalEntry(step, {"state": "applied"}, events=events))
        approved = step.state == "applied"
        return Answer(approved=approved, reviewer=step.reviewer or "", reason=step.reason or "", facts=facts)

    def _id(self, *parts: str) -> str:
        return step_id(self._delegation.step if self._delegation else self._claim.run_id, *parts)

    def _new_step(self, identity: str, *, kind: str, actor: str | None = None, **fields: Any) -> StepRecord:
        if self._delegation is not None:
            actor, fields["notes"] = self._delegation.path, StepNotes(callers=self._delegation.calls)
        return self._journal.new_step(identity, kind=kind, actor=actor, **fields)


def question_entry(step: StepRecord, sentence: str, rule: str | None) -> JournalEntry:
    data = {"question": step.kind, "details": step.details}
    decision = CertifiedDecision("question", "escalate", sentence, rule=(rule or step.kind)[:LONGEST_RULE], data=data)
    return JournalEntry(step, {"state": "waiting"}, decision)


def move_entry(claim: RunClaim, step: StepRecord) -> JournalEntry:
    """The entry that applies a queued move. Raises `IllegalMove` if the program does not allow it."""
    assert claim.history.team is not None
    event = claim.history.team.move(step.actor, step.tool, step.details["reported"])
    claim.last_step_number += 1
    decision = CertifiedDecision(kind="move", outcome="applied", sentence=f"{step.actor} did {step.tool}")
    changes: StepChanges = {"state": "applied", "facts": event.changes, "number": claim.last_step_number}
    return JournalEntry(step, changes, decision, [event])


def not_allowed(move: StepRecord, why: str) -> str:
    return f"{move.actor} did {move.tool}, which the program does not allow, so the proof no longer holds: {why}"


def set_aside_entry(move: StepRecord) -> JournalEntry:
    decision = CertifiedDecision("move", "rejected", f"{move.actor}'s move {move.tool} was set aside")
    return JournalEntry(move, {"state": "rejected"}, decision)


def end_entry(
    claim: RunClaim, new_step: Callable[..., StepRecord], now: float, delegation: Delegation | None = None
) -> JournalEntry | None:
    """The entry for any rule, even an observed one, that is unmet at the end. `new_step` takes a kind and an actor."""
    actor, situation = (delegation.path, delegation.situations[-1]) if delegation else (None, claim.situation)
    question, team = EndOfRun(situation), None if delegation else claim.history.team
    actor, verdict = (
        team.finish() if team else (actor, claim.actor(actor).gate.judge(claim.history.of(actor), question))
    )
    if verdict.outcome == "allow" and not verdict.observed:
        return None
    state = team.before_ending(actor) if team and actor else claim.history.of(actor)
    decision = judge(claim.actor(actor), state, question, claim.masker)
    if decision.outcome == "escalate" and state.ruling and state.ruling.objection:
        decision = decision._replace(sentence=f"{decision.findings[0].why}; approve to end the run as it stands")
    kind = "unmet_floor" if decision.outcome == "deny" else _END_KINDS[(verdict.deciding or verdict.observed)[0].gate]
    wait = ApprovalWait.begun(now).asking(decision.findings, 1) if decision.outcome == "escalate" else None
    return _entry(new_step(kind=kind, actor=actor), decision, wait)


def _entry(step: StepRecord, decision: CertifiedDecision, wait: ApprovalWait | None = None) -> JournalEntry:
    details, notes = {"rules": decision.data["rules"]}, step.notes._replace(message=decision.explanation, wait=wait)
    return JournalEntry(step, {"state": _STATES[decision.outcome], "details": details, "notes": notes}, decision)
