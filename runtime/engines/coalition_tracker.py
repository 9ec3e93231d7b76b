"""Says which step a coalition's run takes next, from where its history has brought it."""

from collections import Counter

from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding, PlayPosition
from cc2.compiler.semantics import capabilities_of

from ..gate import CallStarted, CoalitionFollower, Event, Moved


class CoalitionTracker(CoalitionFollower):
    """A run's position in the game, and the ending that it has come to, if any."""

    def __init__(self, playbook: Playbook) -> None:
        super().__init__(playbook)
        self._tries = Counter[tuple[PlayPosition, str]]()
        self._ending: PlayEnding | None = None

    def next_step(self) -> NextStep | PlayEnding:
        """A strategy has won at the first state with the goal, so no move after that starts it again."""
        if self._ending is not None:
            return self.playbook.after_ending(self.position, self._ending)
        return self.playbook.next_step(self.position)

    def tries_to_ask_about(self, step: NextStep) -> int:
        """How often a strategy has tried the step from this position, each time that its `tries:` are used up."""
        tries = self._tries[self.position, step.task]
        return 0 if tries % capabilities_of(self.playbook.program, step.owner)[step.task].most_tries else tries

    def _read_event(self, event: Event) -> None:
        if isinstance(event, CallStarted) and self.is_between_moves and not self.playbook.coalition.compose:
            self._tries[self.position, event.tool] += 1
        if isinstance(event, Moved) and isinstance(step := self.next_step(), PlayEnding):
            self._ending = step if step.kind in ("won", "completed") else self._ending
        super()._read_event(event)
