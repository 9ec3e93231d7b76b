"""What a person must answer before a coalition takes its next step."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cc2.errors import Refused
from cc2.runtime.calls import ThreadHistory

# The kinds of question that something other than an answer can make needless: a settlement, or a new member.
PASSING_KINDS = ("failed_step", "out_of_reach")


class DueQuestion(NamedTuple):
    """A question, which is asked once for each `key`. That of a `failed_step` is the call's id."""

    key: str
    kind: str
    problem: str
    request: str = "approve to go on"
    facts: Sequence[str] = ()

    @property
    def sentence(self) -> str:
        return f"{self.problem}; {self.request}, or deny to end the run"


def due_question(history: ThreadHistory, answered: set[str]) -> DueQuestion | None:
    """The first question whose key is not among the `answered`. It may solve the game.

    Where cc2 picks the steps, its engine asks about those that fail.
    """
    assert history.team is not None
    return next((each for each in _questions(history) if each and each.key not in answered), None)


def _questions(history: ThreadHistory) -> list[DueQuestion | None]:
    team = history.team
    assert team is not None
    found: list[DueQuestion | None] = []
    if team.last_revocation is not None:
        number, event = team.last_revocation
        mend = "approve to go on" if event.proved else "let an agent join or lift the revocation and then approve"
        found.append(DueQuestion(f"revoked {number}", "revocation", event.sentence, mend))
    if not team.gates.chooses or (follower := team.follower()) is None or follower.won:
        return found
    cut_off = (follower.open_steps.get(call.id) for call in history.unknown.unsettled())
    if move := follower.unsettled or next(filter(None, cut_off), None):
        request = f"say how it left {', '.join(move.doubts)}" if move.doubts else "approve to go on"
        if move is follower.unsettled and move.done:
            problem = f"{move.actor}'s {move.task} left {', '.join(move.doubts)} uncertain"
            return [*found, DueQuestion(f"uncertain {move.number}", "uncertain", problem, request, move.doubts)]
        problem = f"{move.actor}'s {move.task} failed"
        return [*found, DueQuestion(move.call, "failed_step", problem, request, move.doubts)]
    # Past a limit of the prover every step is denied, and says so.
    with suppress(Refused):
        if (failed := follower.last_failure) is not None and team.standing().is_out_of_reach:
            problem = f"{failed.actor}'s {failed.task} failed, and {team.gates.plan.name} can no longer force its goal"
            request = "let an agent join and then approve"
            found.append(DueQuestion(f"out of reach {failed.number}", "out_of_reach", problem, request))
    return found
