"""Ability: what a coalition can ensure in a concurrent game, computed by fixpoints over explicit states."""

from collections.abc import Callable, Collection, Hashable, Sequence, Set
from dataclasses import dataclass
from itertools import product
from typing import Generic, TypeVar

State = TypeVar("State", bound=Hashable)


@dataclass(frozen=True)
class Game(Generic[State]):
    """A concurrent game, in which all agents move at once. `successor` takes one move each, in the order of `agents`.

    Every agent needs a move in every state: for a turn-based game, give those who wait a single idle move.
    """

    agents: tuple[str, ...]
    states: tuple[State, ...]
    moves: Callable[[State, str], Sequence[Hashable]]
    successor: Callable[[State, tuple[Hashable, ...]], State]


def outcomes(game: Game[State], coalition: Collection[str], state: State) -> dict[tuple[Hashable, ...], set[State]]:
    """For each joint move of the coalition, the states to which the others can take it."""
    if strangers := sorted(set(coalition) - set(game.agents)):
        raise ValueError(f"not agents of this game: {', '.join(strangers)}")
    available = [game.moves(state, agent) for agent in game.agents]
    if not all(available):
        raise ValueError(f"some agent has no move in state {state!r}")
    members = [index for index, agent in enumerate(game.agents) if agent in coalition]
    landings: dict[tuple[Hashable, ...], set[State]] = {}
    for joint in product(*available):
        landings.setdefault(tuple(joint[index] for index in members), set()).add(game.successor(state, joint))
    return landings


def force(game: Game[State], coalition: Collection[str], target: Set[State]) -> frozenset[State]:
    """The states from which the coalition lands in `target` in one step, whatever the others play."""
    return _forcing(game, coalition)(target)


def until(game: Game[State], coalition: Collection[str], safe: Set[State], goal: Set[State]) -> frozenset[State]:
    """The states from which the coalition gets to `goal` through `safe` states only."""
    forcing = _forcing(game, coalition)
    return _fixpoint(frozenset(), lambda won: frozenset(goal) | (forcing(won) & safe))


def reach(game: Game[State], coalition: Collection[str], goal: Set[State]) -> frozenset[State]:
    """The states from which the coalition can force the game into `goal`."""
    return until(game, coalition, frozenset(game.states), goal)


def maintain(game: Game[State], coalition: Collection[str], safe: Set[State]) -> frozenset[State]:
    """The states from which the coalition stays in `safe` for ever."""
    forcing = _forcing(game, coalition)
    return _fixpoint(frozenset(safe), lambda kept: forcing(kept) & safe)


def can_ensure(game: Game[State], coalition: Collection[str], goal: Set[State], start: State) -> bool:
    return start in reach(game, coalition, goal)


def _forcing(game: Game[State], coalition: Collection[str]) -> Callable[[Set[State]], frozenset[State]]:
    choices = {state: tuple(outcomes(game, coalition, state).values()) for state in game.states}
    return lambda target: frozenset(
        state for state, landings in choices.items() if any(landing <= target for landing in landings)
    )


def _fixpoint(start: frozenset[State], step: Callable[[frozenset[State]], frozenset[State]]) -> frozenset[State]:
    current = start
    while (following := step(current)) != current:
        current = following
    return current
