"""Where a coalition's run stands in its game: which steps still win, and whether it is getting nearer its goal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from cc2.compiler.prover.game import as_declared
from cc2.compiler.semantics import capabilities_of, show
from cc2.errors import Refused

from .following import Arrival
from .thread import GameRuling

if TYPE_CHECKING:
    from cc2.compiler.prover.playbook import NextStep, Playbook, PlayPosition, WinningStep


@dataclass(frozen=True, eq=False)
class Standing:
    """One position of a coalition with no pipeline. It never changes, so any thread may ask it.

    `obstacle` says why no step can be taken now, whatever the game would allow. The first question solves the game.
    """

    playbook: Playbook
    position: PlayPosition | None
    won: bool = False
    obstacle: str = ""

    @cached_property
    def winning_steps(self) -> Sequence[WinningStep]:
        """Nearest the goal first. Raises `Refused` past a limit of the prover."""
        return [] if self.position is None or self.won or self.obstacle else self.playbook.winning_steps(self.position)

    @cached_property
    def is_out_of_reach(self) -> bool:
        return not (self.position is None or self.won or self.obstacle or self.playbook.in_reach(self.position))

    def on_step(self, actor: str, tool: str) -> GameRuling:
        try:
            return self._ruling(self._objection(actor, tool))
        except Refused as limit:
            return GameRuling(self.playbook.coalition.name, str(limit))

    def on_callees_call(self, member: str, tool: str, step: NextStep | None) -> GameRuling:
        """The ruling on a call that is made for a member. The `step` that is under way must still win after it."""
        book, position, objection = self.playbook, self.position, self._ended_or_held_up(member)
        try:
            if not objection and position is not None:
                after = book.after_other_call(position, member, tool)
                if not (book.keeps_goal_in_reach(after, step) if step else book.in_reach(after)):
                    within = f" by {step.task}" if step else ""
                    objection = f"after {tool} the coalition could no longer force its goal{within}"
        except Refused as limit:
            objection = str(limit)
        return GameRuling(book.coalition.name, objection)

    def on_stopping(self) -> GameRuling:
        goal = show(self.playbook.coalition.ensure.condition)
        short = "" if self.won else f"the run is stopping short of `{goal}`"
        try:
            return self._ruling(short)
        except Refused:
            return GameRuling(self.playbook.coalition.name, short)

    def _ruling(self, objection: str) -> GameRuling:
        winning = tuple(step.task for step in self.winning_steps) if objection else ()
        return GameRuling(self.playbook.coalition.name, objection, winning)

    def _ended_or_held_up(self, member: str) -> str:
        """Why the member can make no call at all, or nothing."""
        if self.won:
            return "the goal has been reached, so the run is over"
        return self.obstacle or ("" if member in self.playbook.coalition.agents else f"{member} is not a member")

    def _objection(self, actor: str, tool: str) -> str:
        from cc2.compiler.prover.playbook import NextStep

        book, position = self.playbook, self.position
        if (why := self._ended_or_held_up(actor)) or position is None:
            return why
        if (owner := book.owners.get(tool)) == actor:
            if book.keeps_goal_in_reach(position, NextStep(actor, tool)):
                return ""
            if book.denial(position, NextStep(actor, tool)) and not self.is_out_of_reach:
                return f"{tool} is not enabled here"
        else:
            # A tool has the effects that others declare, though this member does not declare it.
            capability = capabilities_of(book.program, actor).get(tool) or as_declared(book.program, tool)
            if owner is not None or capability.changes or capability.reveals:
                return f"{owner or 'nobody'} owns {tool}"
            if book.in_reach(book.after_other_call(position, actor, tool, capability.cost)):
                return ""
        if self.is_out_of_reach:
            return "the coalition can no longer force its goal, so no step wins"
        return f"after {tool} the coalition could no longer force its goal"


class ProgressCount:
    """Counts the steps since a run was last nearer its goal than it had been.

    The count starts again with the step after it has reached `tries:`, as a person has approved that step. A move of
    the opposition or a change of members sets a new distance to beat.
    """

    def __init__(self) -> None:
        self._seen = self._idle = 0
        self._nearest = float("inf")
        self._is_due = False

    def overdue(self, arrivals: Sequence[Arrival]) -> int:
        """The count if the next step must wait for a person, and otherwise 0. `arrivals` only ever grows."""
        for playbook, position, step in arrivals[self._seen :]:
            distance = float("inf") if (steps := playbook.distance(position)) is None else steps
            if step is None:
                self._nearest = distance
            else:
                self._idle = 0 if distance < self._nearest else 1 if self._is_due else self._idle + 1
                self._nearest = min(self._nearest, distance)
                self._is_due = self._idle >= step.most_tries
            self._seen += 1
        return self._idle if self._is_due else 0
