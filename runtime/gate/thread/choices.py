"""What a coalition's game says of a step that an agent has chosen, or of stopping."""

from typing import NamedTuple


class GameRuling(NamedTuple):
    """A verdict's evidence keeps it, so that a replay need not solve the game.

    `objection` is empty if the game has none, and otherwise comes with the `winning` steps, nearest the goal first.
    `idle` is the number of steps that have brought the goal no nearer, once they are as many as `tries:` allows.
    """

    coalition: str
    objection: str = ""
    winning: tuple[str, ...] = ()
    idle: int = 0
