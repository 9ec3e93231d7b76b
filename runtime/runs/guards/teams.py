"""What the guard of a coalition does before each verdict, as a run does between its steps."""

from typing import Any

from cc2.runtime.calls import JournalEntry, StepRecord, step_id
from cc2.runtime.gate import CallEnded, IllegalMove
from cc2.runtime.registry import revocations
from cc2.runtime.store.repositories import runs

from ..dispatch import move_entry, not_allowed, question_entry, set_aside_entry
from ..stored import find_step, steps_in
from ..teams import MEMBERS, PASSING_KINDS, DueQuestion, change_entry, due_question, revisions_of, revocation_entry
from .journal import GuardJournal


def catch_up(journal: GuardJournal) -> StepRecord | None:
    """Applies the queued moves and changes, and the revocations. Gives the question that holds the guard up, if any."""
    return None if journal.claim.history.team is None else _GuardedTeam(journal).catch_up()


class _GuardedTeam:
    """A coalition's guard inside one transaction. Denying one of its questions ends the guard at once."""

    def __init__(self, journal: GuardJournal) -> None:
        assert journal.claim.history.team is not None
        self._journal, self._tx, self._claim = journal, journal.tx, journal.claim
        self._team = journal.claim.history.team
        self._answered: set[str] = set()

    def catch_up(self) -> StepRecord | None:
        tx, team, run_id = self._tx, self._team, self._claim.run_id
        # Whoever queues a move locks this row, so it is seen here or comes after the verdict.
        runs.get(tx, run_id, lock=True)
        in_force = revocations.active(tx)
        for step in steps_in(tx, run_id, "queued"):
            if team.has_doubts and (question := self._ask_what_is_due()):
                return question
            if not team.is_between_steps:
                # It comes after the step that is under way, and until that ends no other is allowed.
                return None
            if step.kind == MEMBERS:
                self._journal.write(change_entry(team, step, in_force))
                runs.set_members(tx, run_id, revisions_of(team))
            elif question := self._apply_move(step):
                return question
        position = str(team.overall.position)
        if entry := revocation_entry(team, lambda: self._new_step(MEMBERS, MEMBERS, position), in_force):
            self._journal.write(entry)
        question = self._ask_what_is_due()
        for step in steps_in(tx, run_id, "waiting"):
            if step.kind in PASSING_KINDS and (question is None or step.id != question.id):
                self._journal.write(JournalEntry(step, {"state": "cancelled"}))
        return question

    def _apply_move(self, step: StepRecord) -> StepRecord | None:
        try:
            if find_step(self._tx, step_id(self._claim.run_id, "question", step.id)):
                raise IllegalMove("it was not allowed when it was made")
            self._journal.write(move_entry(self._claim, step))
        except IllegalMove as error:
            if question := self._ask(DueQuestion(step.id, "illegal_move", not_allowed(step, str(error)))):
                return question
            self._journal.write(set_aside_entry(step))
        return None

    def _ask_what_is_due(self) -> StepRecord | None:
        while (due := due_question(self._claim.history, self._answered)) is not None:
            if self._claim.history.unknown.is_open(due.key):
                # The call itself is in the inbox, to be settled.
                return find_step(self._tx, due.key)
            if question := self._ask(due):
                return question
            self._answered.add(due.key)
        return None

    def _ask(self, due: DueQuestion) -> StepRecord | None:
        """The question's step, until it has been approved."""
        step = find_step(self._tx, step_id(self._claim.run_id, "question", due.key))
        if step is None:
            new = self._new_step(due.kind, "question", due.key, details={"needs_facts": list(due.facts)})
            return self._journal.write(question_entry(new, due.sentence, None))
        if step.state == "approved":
            # An ending that matches no call only changes facts.
            events = [CallEnded(id=step.id, ending="raised", changes=step.facts)] if step.facts else []
            step = self._journal.write(JournalEntry(step, {"state": "applied"}, events=events))
        return step if step.state == "waiting" else None

    def _new_step(self, kind: str, *named: str, **fields: Any) -> StepRecord:
        claim, pin = self._claim, self._claim.pin
        identity, number = step_id(claim.run_id, *named), claim.last_step_number + 1
        about: dict[str, Any] = {"run": claim.run_id, "actor": pin.name, "revision": pin.revision or ""}
        return StepRecord(id=identity, kind=kind, number=number, **about, **fields)
