"""What a coalition's run does between its steps: it changes members, takes in revocations, and asks a person."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias

from cc2.errors import Cc2Error, Refused
from cc2.runtime.calls import CertifiedDecision, JournalEntry, StepAnswered, StepRecord, Waiting, step_id

from ..errors import RunStopped
from ..teams import MEMBERS, PASSING_KINDS, DueQuestion, change_entry, due_question, revisions_of, revocation_entry
from .journal import RunJournal
from .questions import ObservedMove, RunQuestions

# Mounts the plugins of an agent that is about to join.
MountMember: TypeAlias = Callable[[str], Awaitable[None]]


class TeamSteps:
    """The steps of a coalition's run that no member takes. Hold the journal's lock for each."""

    def __init__(self, journal: RunJournal, questions: RunQuestions, mount: MountMember) -> None:
        self._journal, self._claim, self._questions, self._mount = journal, journal.claim, questions, mount
        self._answered: set[str] = set()
        self._may_have_needless = self._claim.resumed_from is not None

    async def next_move(self, *, moves: bool = True) -> ObservedMove | Waiting | None:
        """Applies what is queued, up to the first move of the opposition. With none left, asks what is due.

        Without `moves`, it stops before that move.
        """
        team = self._claim.history.team
        assert team is not None
        for step in await self._journal.queued_moves():
            if step.kind != MEMBERS:
                if not moves:
                    break
                if (move := await self._questions.apply_move(step)) is not None:
                    return move
            elif team.is_between_steps:
                await self._change_members(step)
        await self._take_in_revocations()
        return await self._ask_what_is_due()

    async def catch_up(self) -> Waiting | None:
        """Applies all that is queued, for an engine that chooses its own steps."""
        team = self._claim.history.team
        assert team is not None
        while True:
            if team.has_doubts and (waiting := await self._ask_what_is_due()) is not None:
                return waiting
            gates = team.gates
            answer = await self.next_move()
            if team.gates is not gates:
                # A changed coalition has a new game, which the loop must not solve in a verdict.
                with suppress(Refused):
                    await asyncio.to_thread(lambda: team.standing().winning_steps)
            if not isinstance(answer, ObservedMove):
                return answer

    async def _change_members(self, step: StepRecord) -> None:
        journal, claim, team = self._journal, self._claim, self._claim.history.team
        assert team is not None
        entry = await asyncio.to_thread(change_entry, team, step, await journal.revocations())
        try:
            if entry.events and step.details["joins"]:
                await self._mount(step.details["agent"])
        except RunStopped:
            raise
        except Cc2Error as error:
            why = claim.masker.text(f"{step.details['agent']} cannot join: {error}")
            entry = JournalEntry(step, {"state": "rejected"}, CertifiedDecision(MEMBERS, "rejected", why))
        claim.last_step_number += 1
        await journal.write(entry._replace(changes={**entry.changes, "number": claim.last_step_number}))
        await journal.list_members(revisions_of(team))

    async def _take_in_revocations(self) -> None:
        journal, claim, team = self._journal, self._claim, self._claim.history.team
        assert team is not None
        revocations = [each for each in await journal.revocations() if each.agent in team.gates.plan.agents]
        if not (revocations or team.revoked):
            return

        def new_step() -> StepRecord:
            identity = step_id(claim.run_id, MEMBERS, str(team.overall.position))
            return journal.new_step(identity, kind=MEMBERS, actor=None)

        if entry := await asyncio.to_thread(revocation_entry, team, new_step, revocations):
            await journal.write(entry)

    async def _ask_what_is_due(self) -> Waiting | None:
        history = self._claim.history
        assert history.team is not None
        if not (history.team.gates.chooses or history.team.last_revocation):
            return None
        while True:
            due = await asyncio.to_thread(due_question, history, self._answered)
            await self._withdraw_needless(due)
            if due is None:
                return None
            if due.kind == "failed_step":
                answer = await self._questions.recover(due.key, due.sentence, due.facts)
            else:
                answer = await self._questions.ask(due.key, due.kind, due.sentence, None, {}, due.facts)
            if isinstance(answer, Waiting):
                return answer
            if not answer.approved:
                self._journal.fail(f"{answer.reviewer or 'a person'} ended the run: {due.problem}")
            self._answered.add(due.key)

    async def _withdraw_needless(self, due: DueQuestion | None) -> None:
        """Takes a question out of the inbox if its cause has gone while the run was paused."""
        team = self._claim.history.team
        if self._may_have_needless and team is not None and team.gates.chooses:
            self._may_have_needless, wanted = False, due and self._questions.id_of(due.key)
            for step in await self._journal.waiting_steps():
                if step.kind in PASSING_KINDS and step.id != wanted:
                    with suppress(StepAnswered):
                        await self._journal.write(JournalEntry(step, {"state": "cancelled"}))
