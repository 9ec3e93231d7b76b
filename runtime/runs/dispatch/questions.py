"""The steps that are not tool calls: questions to a person, and the opposition's moves."""

from collections.abc import Mapping, Sequence
from typing import Any

from cc2.compiler.model.plans import Deliberate
from cc2.runtime.calls.decisions import LONGEST_RULE, CertifiedDecision, judge
from cc2.runtime.calls.entries import JournalEntry
from cc2.runtime.calls.requests import Answer, ObservedMove
from cc2.runtime.calls.values.storable import bounded, readable, step_id
from cc2.runtime.gate.coalitions import IllegalMove
from cc2.runtime.gate.questions import Deliberation, EndOfRun
from cc2.runtime.gate.thread.events import CallEnded

from ..lifecycle.journal import RunJournal
from ..stored.records import StepRecord
from ..stored.rows import steps_in

_END_KINDS = {"shield": "unmet_shield", "escalate": "low_confidence"}


class RunQuestions:
    """Call these with the ledger's `writing` held."""

    def __init__(self, ledger: RunJournal) -> None:
        self._ledger, self._ticket = ledger, ledger.ticket
        self.end_id = ""
        if self._ticket.earlier is not None and (end_id := step_id(self._ticket.run_id, "end")) in self._ticket.steps:
            self.end_id = end_id

    async def ask(
        self, key: str, kind: str, sentence: str, rule: str | None, details: Mapping[str, Any], facts: Sequence[str]
    ) -> Answer:
        ledger, masks = self._ledger, self._ticket.masks
        identity = step_id(self._ticket.run_id, "question", key)
        if (step := await ledger.find(identity)) is None:
            details = bounded(masks.shown(readable({**details, "needs_facts": list(facts)}))) or {}
            ruling = CertifiedDecision(
                kind="question",
                outcome="escalate",
                sentence=masks.text(sentence),
                rule=(rule or kind)[:LONGEST_RULE],
                data={"question": kind, "details": details},
            )
            step = await ledger.write(
                JournalEntry(ledger.new_step(identity, kind=kind, actor=None, details=details), {}, ruling)
            )
        return await self._answer(step)

    async def recover(self, call_id: str, sentence: str, facts: Sequence[str]) -> Answer:
        """Asks what became of a coalition's failed step. If its outcome is unknown, settling it is an answer too."""
        ledger, history = self._ledger, self._ticket.history
        call = await ledger.find(call_id)
        if call is None or "told" not in call.kept:
            return await self.ask(call_id, "failed_step", sentence, None, {}, facts)
        question = await ledger.find(step_id(self._ticket.run_id, "question", call_id))
        if call.state == "unknown" or (question is not None and question.state == "refused"):
            answer = await self.ask(call_id, "failed_step", sentence, None, {"unknown_outcomes": [call_id]}, facts)
            if answer.approved:
                changes = {"state": call.kept["told"], "reviewer": answer.reviewer, "reason": answer.reason}
                ending = CallEnded(id=call_id, ending="raised", changes=answer.facts)
                await ledger.write(JournalEntry(call, changes, events=[ending]))
            return answer
        if question is not None and question.state in ("waiting", "approved"):
            await ledger.write(JournalEntry(question, {"state": "cancelled"}))
        if (start := history.overall.open_calls.get(call_id)) and (settled := history.ending(start, call)):
            await ledger.write(JournalEntry(call, {}, events=[settled]))
        return Answer(approved=True, reviewer=call.reviewer or "", reason=call.reason or "", facts={})

    async def deliberate(self, key: str, asked: Deliberate) -> bool:
        ticket = self._ticket
        identity = step_id(ticket.run_id, "deliberate", key)
        if (step := await self._ledger.find(identity)) is None:
            question = Deliberation(asked, ticket.situation)
            ruling = judge(ticket.pin.actor(), ticket.history.overall, question, ticket.masks)
            step = await self._put(identity, "deliberate", None, ruling)
        return (await self._answer(step)).approved

    async def judge_end(self) -> None:
        """An unmet floor fails the run. A person may accept an unmet shield, or a last step of low confidence."""
        ticket, ledger = self._ticket, self._ledger
        if (step := await ledger.find(self.end_id)) is None:
            question, team = EndOfRun(ticket.situation), ticket.history.team
            actor, verdict = (
                team.finish() if team else (None, ticket.pin.gate().judge(ticket.history.overall, question))
            )
            if verdict.outcome == "allow":
                return
            ruling = judge(ticket.pin.actor(actor), ticket.history.of(actor), question, ticket.masks)
            kind = _END_KINDS[verdict.deciding[0].gate] if ruling.outcome == "escalate" else "unmet_floor"
            step = await self._put(step_id(ticket.run_id, "end"), kind, actor, ruling)
        if not (await self._answer(step)).approved:
            ledger.fail(step.kept["message"])

    async def next_move(self) -> ObservedMove | None:
        ticket, ledger = self._ticket, self._ledger
        assert ticket.history.team is not None
        for step in await ledger.read(steps_in, ticket.run_id, "queued"):
            move = ObservedMove(step=step.id, actor=step.actor, move=step.tool, facts=step.details["reported"])
            try:
                if step_id(ticket.run_id, "question", step.id) in ticket.steps:
                    raise IllegalMove("it was not allowed when it was made")
                event = ticket.history.team.move(move.actor, move.move, move.facts)
            except IllegalMove as error:
                await self._set_aside(step, str(error))
                continue
            ticket.last_number += 1
            ruling = CertifiedDecision(kind="move", outcome="applied", sentence=f"{move.actor} did {move.move}")
            changes = {"state": "applied", "facts": event.changes, "number": ticket.last_number}
            await ledger.write(JournalEntry(step, changes, ruling, [event]))
            return move
        return None

    async def _set_aside(self, move: StepRecord, why: str) -> None:
        sentence = (
            f"{move.actor} did {move.tool}, which the program does not allow, so the proof no longer holds: {why}"
        )
        answer = await self.ask(move.id, "illegal_move", sentence, None, {"actor": move.actor, "move": move.tool}, ())
        ruling = CertifiedDecision(
            kind="move", outcome="rejected", sentence=f"{move.actor}'s move {move.tool} was set aside"
        )
        await self._ledger.write(JournalEntry(move, {"state": "rejected"}, ruling))
        if not answer.approved:
            self._ledger.fail(f"{answer.reviewer} stopped the run after {move.actor} did {move.tool}")

    async def _put(self, identity: str, kind: str, actor: str | None, ruling: CertifiedDecision) -> StepRecord:
        state = {"allow": "applied", "escalate": "waiting", "deny": "denied"}[ruling.outcome]
        notes = {"details": {"rules": ruling.data["rules"]}, "kept": {"message": ruling.explanation}}
        step = self._ledger.new_step(identity, kind=kind, actor=actor, **notes)
        return await self._ledger.write(JournalEntry(step, {"state": state}, ruling))

    async def _answer(self, step: StepRecord) -> Answer:
        if step.open:
            self._ledger.pause(step)
        facts = {name: bool(value) for name, value in step.facts.items()}
        if step.state == "approved":
            # An ending that matches no call is news of facts, and nothing else.
            news = [CallEnded(id=step.id, ending="raised", changes=facts)] if facts else []
            step = await self._ledger.write(JournalEntry(step, {"state": "applied"}, events=news))
        approved = step.state == "applied"
        return Answer(approved=approved, reviewer=step.reviewer or "", reason=step.reason or "", facts=facts)
