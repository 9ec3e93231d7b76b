"""Which other agents a coalition would need as members to pass `ensure`."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from cc2.compiler.model import expressions as ex

from ..bdd.budgets import solve
from ..bdd.games import Objective
from ..bdd.model import SymbolicModel
from ..game.actions import Action
from ..game.arena import ActionFactory, Arena
from ..game.cone import cone_of

_MOST_TO_LIST = 12


def recruit(cast: ActionFactory) -> tuple[tuple[str, ...], ...]:
    """Every smallest set that would do or, among many candidates, one that has no spare member."""
    others = sorted(set(cast.program.agents).difference(cast.coalition.agents))
    acting = {action.actor for action in cone_of(Arena(cast, recruits=others)).actions}
    search = _RecruitSearch(cast, [agent for agent in others if agent in acting])
    if len(search.candidates) <= _MOST_TO_LIST:
        return search.every_smallest()
    return search.one_without_spares()


class _RecruitSearch:
    """Another member can only help, unless what it learns from a broadcast stops it from acting."""

    def __init__(self, cast: ActionFactory, candidates: Sequence[str]) -> None:
        self._cast = cast
        self.candidates = candidates
        self._hampered = [agent for agent in candidates if _hampered(cast, agent)]
        self._verdicts: dict[frozenset[str], bool] = {frozenset(): False}

    def wins(self, recruits: Iterable[str]) -> bool:
        chosen = frozenset(recruits)
        if chosen not in self._verdicts:
            arena = Arena(self._cast, recruits=chosen)
            cone = cone_of(arena)
            steps = tuple(action for action in cone.actions if not action.opposing)
            self._verdicts[chosen] = solve(SymbolicModel(arena, cone), Objective(steps=steps)).losing_start() is None
        return self._verdicts[chosen]

    def every_smallest(self) -> tuple[tuple[str, ...], ...]:
        everyone, needed = set(self.candidates), set()
        if not self._hampered:
            if not self.wins(everyone):
                return ()
            needed = {agent for agent in self.candidates if not self.wins(everyone - {agent})}
        optional = sorted(everyone - needed)
        for size in range(len(optional) + 1):
            teams = (tuple(sorted((*needed, *extra))) for extra in combinations(optional, size))
            if found := sorted(filter(self.wins, teams)):
                return tuple(found)
        return ()

    def one_without_spares(self) -> tuple[tuple[str, ...], ...]:
        hampered = self._hampered
        left_out = (out for size in range(len(hampered) + 1) for out in combinations(hampered, size))
        team = next(filter(self.wins, ([one for one in self.candidates if one not in out] for out in left_out)), None)
        if team is None:
            return ()
        # Drops half at a time, then quarters and so on, since most of a large field is usually spare.
        size = len(team)
        while True:
            size, before = (size + 1) // 2, team
            for index in reversed(range(0, len(before), size)):
                if self.wins(smaller := team[:index] + team[index + size :]):
                    team = smaller
            if size == 1 and team == before:
                return (tuple(team),)


def _hampered(cast: ActionFactory, agent: str) -> bool:
    """Whether a broadcast tells the agent something that one of its rules asks whether it knows."""
    news = {fact for fact in cast.coalition.broadcast if not cast.knows(agent, fact, member=False)}
    return bool(news) and any(
        isinstance(node, ex.Knows) and not news.isdisjoint(ex.facts_in(node))
        for action in cast.actions(agent, member=True)
        for condition in _conditions(action)
        for node in ex.walk(condition)
    )


def _conditions(action: Action) -> list[ex.Expression]:
    return [*(one.written for one in action.conditions), *(monitor.clause.condition for monitor in action.shields)]
