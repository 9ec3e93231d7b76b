"""Finds which other agents a coalition would need as members to pass `ensure`."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import reads_of

from ..bdd import Objective, solve
from ..context import model_of
from ..game import Action, ActionFactory, Arena, cone_of
from ..hidden import arena_of, explicit_game

_MAX_TO_ENUMERATE = 12


def recruit(factory: ActionFactory) -> tuple[tuple[str, ...], ...]:
    """Every smallest set of recruits that wins or, when there are many candidates, one minimal set."""
    others = sorted(set(factory.program.agents).difference(factory.coalition.agents))
    everyone, hidden = Arena(factory, recruits=others), factory.hidden
    # An agent may also help by what it knows, or by a step that tells something of a hidden fact.
    telling = [one for one in everyone.actions if hidden.intersection((*one.capability.reveals, *one.changes))]
    acting = {action.actor for action in cone_of(everyone, telling).actions}
    acting.update(knower for fact in hidden for knower in factory.program.facts[fact].known_to or ())
    search = _RecruitSearch(factory, [agent for agent in others if agent in acting])
    if len(search.candidates) <= _MAX_TO_ENUMERATE:
        return search.every_smallest()
    return search.one_minimal()


class _RecruitSearch:
    """Solves the `ensure` game for sets of candidates.

    Winning is monotone in the set, except for a `restricted` agent, whose rules may stop it once it hears a broadcast.
    """

    def __init__(self, factory: ActionFactory, candidates: Sequence[str]) -> None:
        self._factory = factory
        self.candidates = candidates
        self._restricted = [agent for agent in candidates if _restricted(factory, agent)]
        self._verdicts: dict[frozenset[str], bool] = {frozenset(): False}

    def wins(self, recruits: Iterable[str]) -> bool:
        chosen = frozenset(recruits)
        if chosen not in self._verdicts:
            arena = arena_of(self._factory, recruits=chosen)
            cone = cone_of(arena)
            steps = tuple(action for action in cone.actions if not action.opposing)
            explicit = explicit_game(arena)
            game = solve(model_of(explicit, cone), explicit, Objective(steps=steps))
            self._verdicts[chosen] = game.losing_start() is None
        return self._verdicts[chosen]

    def every_smallest(self) -> tuple[tuple[str, ...], ...]:
        everyone, needed = set(self.candidates), set()
        if not self._restricted:
            if not self.wins(everyone):
                return ()
            needed = {agent for agent in self.candidates if not self.wins(everyone - {agent})}
        optional = sorted(everyone - needed)
        for size in range(len(optional) + 1):
            teams = (tuple(sorted((*needed, *extra))) for extra in combinations(optional, size))
            if found := sorted(filter(self.wins, teams)):
                return tuple(found)
        return ()

    def one_minimal(self) -> tuple[tuple[str, ...], ...]:
        restricted = self._restricted
        left_out = (out for size in range(len(restricted) + 1) for out in combinations(restricted, size))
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


def _restricted(factory: ActionFactory, agent: str) -> bool:
    """Whether a broadcast tells the agent something that one of its rules asks whether it knows."""
    news = {fact for fact in factory.coalition.broadcast if not factory.knows(agent, fact, member=False)}
    return bool(news) and any(
        read.source == "knowledge" and read.name in news
        for action in factory.actions(agent, member=True)
        for condition in _conditions(action)
        for read in reads_of(condition)
    )


def _conditions(action: Action) -> list[ex.Expression]:
    return [*(one.expression for one in action.conditions), *(monitor.clause.condition for monitor in action.shields)]
