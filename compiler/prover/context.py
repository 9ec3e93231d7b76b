"""All that is worked out about one coalition, each part when it is first needed. Proofs and playbooks share it."""

from dataclasses import replace
from functools import cached_property

from ..model.plans import Program
from .bdd.budgets import solve
from .bdd.games import Objective, SymbolicGame
from .bdd.model import SymbolicModel
from .game.actions import Action, MemberRule
from .game.arena import ActionFactory, Arena
from .game.cone import Cone, cone_of
from .game.explicit import ExplicitGame
from .limits import ResourceLimit


class ProofContext:
    def __init__(self, program: Program, name: str, meter: ResourceLimit) -> None:
        self.coalition = program.coalitions[name]
        self.meter = meter
        self.cast = ActionFactory(program, meter, self.coalition)
        self.ownership = self.cast.ownership
        self._games: dict[Objective, SymbolicGame] = {}

    @cached_property
    def arena(self) -> Arena:
        return Arena(self.cast)

    @cached_property
    def semantics(self) -> ExplicitGame:
        return ExplicitGame(self.arena)

    @cached_property
    def stages(self) -> list[list[Action]]:
        """The pipeline as its owners' actions. It has none when a claim is at fault."""
        if not self.coalition.compose or self.ownership.faults:
            return []
        owners, actions, written = self.ownership.owners, self.arena.by_name, self.arena.written_steps
        stages = (
            [written.get((number, index)) or actions[owners[call.tool], call.tool] for index, call in enumerate(stage)]
            for number, stage in enumerate(self.coalition.compose.stages)
        )
        return [_distinct(stage) for stage in stages]

    @cached_property
    def cone(self) -> Cone:
        return cone_of(self.arena, self._piped)

    @cached_property
    def model(self) -> SymbolicModel:
        return SymbolicModel(self.arena, self.cone, self._piped)

    @cached_property
    def _piped(self) -> list[Action]:
        return list(dict.fromkeys(step for stage in self.stages for step in stage))

    def game(self, terms: Objective) -> SymbolicGame:
        if terms not in self._games:
            self._games[terms] = solve(self.model, terms)
        return self._games[terms]

    def wins(self, terms: Objective) -> bool:
        return self.game(terms).losing_start() is None

    @cached_property
    def with_everything(self) -> Objective:
        return Objective(steps=tuple(action for action in self.cone.actions if not action.opposing))

    @cached_property
    def with_owned(self) -> Objective:
        owners = self.ownership.owners
        return Objective(
            steps=tuple(step for step in self.with_everything.steps if owners.get(step.task) == step.actor)
        )

    @cached_property
    def keeping_floors(self) -> Objective:
        floors = tuple(self.arena.floors)
        return Objective(steps=self.with_owned.steps, keep=floors, meet=floors)

    @cached_property
    def keeping_all(self) -> Objective:
        return Objective(
            steps=self.with_owned.steps, keep=(*self.arena.floors, *self.arena.shields), meet=self.keeping_floors.meet
        )

    @cached_property
    def meeting_all(self) -> Objective:
        """More than any gate asks: the goal with no shield left unmet."""
        terms = self.keeping_all
        lively = (shield for shield in self.arena.shields if shield.invariant is None)
        return Objective(steps=terms.steps, keep=terms.keep, meet=(*terms.meet, *lively))

    @cached_property
    def strategy(self) -> SymbolicGame:
        """The game whose strategy is played. Where it can, it also meets every shield and the members' own rules."""
        return self.game(self._also_meeting(self.own_rules_met))

    @cached_property
    def own_rules_met(self) -> list[MemberRule]:
        """The members' own floors, and then shields, that one strategy can meet: each that those before it allow."""
        rules = sorted(self.arena.own_rules, key=lambda rule: rule.clause.kind != "floor")
        pending = [[rule for rule in rules if rule.can_be_met]] if self.wins(self._also_meeting([])) else []
        met: list[MemberRule] = []
        while pending:
            group = pending.pop()
            if self.wins(self._also_meeting([*met, *group])):
                met += group
            elif half := len(group) // 2:
                pending += (group[half:], group[:half])
        return met

    def _also_meeting(self, rules: list[MemberRule]) -> Objective:
        tidy = self.meeting_all != self.keeping_all and self.wins(self.meeting_all)
        terms = self.meeting_all if tidy else self.keeping_all
        own = dict.fromkeys(monitor for rule in rules for monitor in rule.in_play)
        return replace(terms, keep=(*terms.keep, *own), meet=(*terms.meet, *own))


def _distinct(stage: list[Action]) -> list[Action]:
    """Calls of one tool with different arguments are different steps, so each repeat of an action gets a copy."""
    steps: dict[Action, None] = {}
    for step in stage:
        steps[replace(step) if step in steps else step] = None
    return list(steps)
