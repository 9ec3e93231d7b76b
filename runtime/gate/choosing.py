"""The findings that a coalition's game adds to a verdict, in a run whose agents choose their own steps."""

from .checks import Origin
from .thread import GameRuling
from .verdicts import Finding


def step_findings(ruling: GameRuling) -> list[Finding]:
    """Denies a step that loses, and makes one wait that follows too many with no progress."""
    if ruling.objection:
        origin = Origin("goal", "the goal must stay within reach", "coalition", ruling.coalition)
        return [origin.finding("false", _with_winning_steps(ruling))]
    if ruling.idle:
        steps = "the last step has" if ruling.idle == 1 else f"the last {ruling.idle} steps have"
        origin = Origin("tries", "tries", "coalition", ruling.coalition)
        return [origin.finding("true", f"{steps} brought the goal no nearer", escalates=True)]
    return []


def end_findings(ruling: GameRuling) -> list[Finding]:
    """Stopping short of the goal waits for a person."""
    origin = Origin("goal", "goal", "coalition", ruling.coalition)
    return [origin.finding("unmet", _with_winning_steps(ruling), escalates=True)] if ruling.objection else []


def _with_winning_steps(ruling: GameRuling) -> str:
    listed = f"; the steps that still win: {', '.join(ruling.winning)}" if ruling.winning else ""
    return ruling.objection + listed
