"""All that is worked out about one coalition, each part when it is first needed. Proofs and playbooks share it."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from ..model.plans import Program
from .arena import Action, Arena, Cast
from .budgets import solve
from .games import Game, Terms
from .limits import Meter
from .ownership import ownership
from .relevance import Cone, cone_of
from .semantics import Semantics
from .symbolic import Model


class Board:
    def __init__(self, program: Program, name: str, meter: Meter) -> None:
        self.coalition = program.coalitions[name]
        self.meter = meter
        self.cast = Cast(program, meter, self.coalition)
        self.ownership = ownership(program, self.coalition)
        self._games: dict[Terms, Game] = {}

    @cached_property
    def arena(self) -> Arena:
        return Arena(self.cast)

    @cached_property
    def semantics(self) -> Semantics:
        return Semantics(self.arena)

    @cached_property
    def stages(self) -> list[list[Action]]:
        """The pipeline as its owners' actions. It has none when a claim is at fault."""
        if not self.coalition.compose or self.ownership.faults:
            return []
        owners, actions = self.ownership.owners, self.arena.by_name
        stages = ([actions[owners[call.tool], call.tool] for call in stage] for stage in self.coalition.compose.stages)
        # Calls of one tool with different arguments are different steps, so each after the first gets a copy.
        return [
            [replace(one) if one is last else one for last, one in pairwise([None, *stage]) if one] for stage in stages
        ]

    @cached_property
    def cone(self) -> Cone:
        return cone_of(self.arena, self._piped)

    @cached_property
    def model(self) -> Model:
        return Model(self.arena, self.cone, self._piped)

    @cached_property
    def _piped(self) -> list[Action]:
        return list(dict.fromkeys(step for stage in self.stages for step in stage))

    def game(self, terms: Terms) -> Game:
        if terms not in self._games:
            self._games[terms] = solve(self.model, terms)
        return self._games[terms]

    def wins(self, terms: Terms) -> bool:
        return self.game(terms).losing_start() is None

    @cached_property
    def with_everything(self) -> Terms:
        return Terms(steps=tuple(action for action in self.cone.actions if not action.opposing))

    @cached_property
    def with_owned(self) -> Terms:
        owners = self.ownership.owners
        return Terms(steps=tuple(step for step in self.with_everything.steps if owners.get(step.task) == step.actor))

    @cached_property
    def keeping_floors(self) -> Terms:
        floors = tuple(self.arena.floors)
        return Terms(steps=self.with_owned.steps, keep=floors, meet=floors)

    @cached_property
    def keeping_all(self) -> Terms:
        return Terms(
            steps=self.with_owned.steps, keep=(*self.arena.floors, *self.arena.shields), meet=self.keeping_floors.meet
        )

    @cached_property
    def meeting_all(self) -> Terms:
        """More than any gate asks: the goal with no shield left unmet."""
        terms = self.keeping_all
        lively = (shield for shield in self.arena.shields if shield.invariant is None)
        return Terms(steps=terms.steps, keep=terms.keep, meet=(*terms.meet, *lively))

    @cached_property
    def strategy(self) -> Game:
        """The game whose strategy is played: one that also meets every shield, when there is one."""
        tidy = self.meeting_all != self.keeping_all and self.wins(self.meeting_all)
        return self.game(self.meeting_all if tidy else self.keeping_all)
