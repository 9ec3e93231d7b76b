"""The game, symbolic model and solutions of one coalition, shared by proofs and playbooks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from ..model import Program
from .bdd import Objective, SymbolicGame, SymbolicModel, WinningSet, solve
from .game import NO_HISTORY, Action, ActionFactory, Arena, Cone, ExplicitGame, GameState, History, MemberRule, cone_of
from .hidden import arena_of, explicit_game
from .limits import ResourceLimit


class ProofContext:
    """Builds each structure of a coalition's proof on first use, and caches it.

    The objectives are listed from the easiest to the hardest: `all_capabilities`, `owned_capabilities`,
    `keeping_floors`, `keeping_all` and `meeting_all`. Winning one wins all those before it. `seen` names hidden facts
    to treat as if they were not, to learn whether they are why a gate fails.
    """

    def __init__(
        self,
        program: Program,
        name: str,
        resources: ResourceLimit,
        *,
        seen: Collection[str] = (),
        history: History = NO_HISTORY,
    ) -> None:
        self._seen = seen
        self.coalition = program.coalitions[name]
        self.resources = resources
        self.factory = ActionFactory(program, resources, self.coalition, history)
        self.ownership = self.factory.ownership
        self._spare: ProofContext | None = None
        self._games: dict[Objective, SymbolicGame] = {}

    @cached_property
    def arena(self) -> Arena:
        return arena_of(self.factory, seen=self._seen)

    @cached_property
    def explicit(self) -> ExplicitGame:
        return explicit_game(self.arena)

    @cached_property
    def stages(self) -> list[list[Action]]:
        """The pipeline's stages as actions of their owners. Empty if there is no pipeline or a claim is faulty."""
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
        return cone_of(self.arena, self._pipeline_steps)

    @cached_property
    def required_facts(self) -> tuple[str, ...]:
        """The `:unknown` facts that the proof reads. A run does not start without a value for each."""
        unknown = {name for name, fact in self.factory.program.facts.items() if fact.initially is None}
        read = {*self.cone.facts, *self.arena.tracked_facts} if unknown else set()
        return tuple(sorted(read & unknown - self.arena.hidden))

    @cached_property
    def model(self) -> SymbolicModel:
        return model_of(self.explicit, self.cone, self._pipeline_steps)

    @cached_property
    def winning_set(self) -> WinningSet:
        """For agents that choose. It also keeps the members' own floors that the proof found can be met."""
        floors = (rule for rule in self.member_rules_met if rule.clause.kind == "floor")
        own = dict.fromkeys(monitor for rule in floors for monitor in rule.active_monitors)
        objective = replace(self.keeping_all, keep=(*self.keeping_all.keep, *own), meet=(*self.keeping_all.meet, *own))
        return WinningSet(model_of(self.explicit, self.cone, primed_steps=True), self.explicit, objective)

    @cached_property
    def _pipeline_steps(self) -> list[Action]:
        return list(dict.fromkeys(step for stage in self.stages for step in stage))

    def holding(self, state: GameState) -> tuple["ProofContext", GameState]:
        """A context whose model can hold a state of this one, and the state as it has it."""
        if self.model and self.explicit.is_explored(state):
            return self, state
        if not (self._spare and self._spare.explicit.is_explored(self._spare.explicit.adopt(state, self.explicit))):
            self._spare = ProofContext(
                self.factory.program, self.coalition.name, self.resources, history=self.factory.history
            )
            # A state names each residual by its number, which depends on the order in which they were found.
            self._spare.factory.residual_tables = self.factory.residual_tables
        return self._spare, self._spare.explicit.adopt(state, self.explicit)

    def game(self, objective: Objective) -> SymbolicGame:
        if objective not in self._games:
            self._games[objective] = solve(self.model, self.explicit, objective)
        return self._games[objective]

    def wins(self, objective: Objective) -> bool:
        return self.game(objective).losing_start() is None

    @cached_property
    def all_capabilities(self) -> Objective:
        return Objective(steps=tuple(action for action in self.cone.actions if not action.opposing))

    @cached_property
    def owned_capabilities(self) -> Objective:
        owners = self.ownership.owners
        return Objective(
            steps=tuple(step for step in self.all_capabilities.steps if owners.get(step.task) == step.actor)
        )

    @cached_property
    def keeping_floors(self) -> Objective:
        floors = tuple(self.arena.floors)
        return Objective(steps=self.owned_capabilities.steps, keep=floors, meet=floors)

    @cached_property
    def keeping_all(self) -> Objective:
        return Objective(
            steps=self.owned_capabilities.steps,
            keep=(*self.arena.floors, *self.arena.shields),
            meet=self.keeping_floors.meet,
        )

    @cached_property
    def meeting_all(self) -> Objective:
        """Reach the goal with every shield met too. No gate asks this much; it decides the `liveness` obligation."""
        objective = self.keeping_all
        liveness = (shield for shield in self.arena.shields if shield.invariant is None)
        return Objective(steps=objective.steps, keep=objective.keep, meet=(*objective.meet, *liveness))

    @cached_property
    def strategy(self) -> SymbolicGame:
        """The game whose strategy is played. Where it can, it also meets every shield and the members' own rules."""
        return self.game(self._also_meeting(self.member_rules_met))

    @cached_property
    def member_rules_met(self) -> list[MemberRule]:
        """The members' own rules that one strategy can meet together, chosen greedily with floors first."""
        rules = sorted(self.arena.member_rules, key=lambda rule: rule.clause.kind != "floor")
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
        meets_shields = self.meeting_all != self.keeping_all and self.wins(self.meeting_all)
        objective = self.meeting_all if meets_shields else self.keeping_all
        own = dict.fromkeys(monitor for rule in rules for monitor in rule.active_monitors)
        return replace(objective, keep=(*objective.keep, *own), meet=(*objective.meet, *own))


def model_of(
    explicit: ExplicitGame, cone: Cone, tracked: Sequence[Action] = (), *, primed_steps: bool = False
) -> SymbolicModel:
    arena = explicit.arena
    origin = explicit.start({}) if arena.history.moves else None
    budgeted = bool(arena.budgets) and not arena.coalition.compose
    return SymbolicModel(arena, cone, tracked, origin=origin, primed_steps=primed_steps or budgeted)


def _distinct(stage: list[Action]) -> list[Action]:
    """Calls of one tool with different arguments are different steps, so each repeat of an action gets a copy."""
    steps: dict[Action, None] = {}
    for step in stage:
        steps[replace(step) if step in steps else step] = None
    return list(steps)
