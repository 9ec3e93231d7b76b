"""Says which step a coalition's run takes next, from where its history has brought it."""

from cc2.compiler.model import Program
from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding

from ..gate import CoalitionFollower, Event, Moved


class CoalitionTracker(CoalitionFollower):
    """A run's position in the game, and the ending that it has come to, if any."""

    def __init__(self, playbook: Playbook, program: Program) -> None:
        super().__init__(playbook, program)
        self._ending: PlayEnding | None = None

    def next_step(self) -> NextStep | PlayEnding:
        """A strategy has won at the first state with the goal, so no move after that starts it again."""
        if self._ending is not None:
            return self.playbook.after_ending(self.position, self._ending)
        return self.playbook.next_step(self.position)

    def _read_event(self, event: Event) -> None:
        if isinstance(event, Moved) and isinstance(step := self.next_step(), PlayEnding):
            self._ending = step if step.kind in ("won", "completed") else self._ending
        super()._read_event(event)
