"""Who plays, and with what: a coalition's part of the program as actions over facts, counters and monitors."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property

from cc2.arith import temporal
from cc2.compiler.model.plans import Clause, CoalitionPlan, Program
from cc2.compiler.semantics.formulas import leaves, watched_formula, watches_every_state
from cc2.compiler.semantics.ownership import ownership
from cc2.compiler.semantics.verdict_plan import VerdictPlan, verdict_plan

from ..limits import ResourceLimit
from .actions import Action
from .automata import ANY_MOVE, Automaton, split_conjuncts
from .factory import ActorActions, _ActorBuilder
from .lowering import Lowering
from .propositions import Prop, Variable, negate


class ActionFactory:
    """Makes the actions and monitors of a program's actors, each only once however many games they play in."""

    def __init__(self, program: Program, meter: ResourceLimit, coalition: CoalitionPlan) -> None:
        self.program = program
        self.coalition = coalition
        self.meter = meter
        self.slot_count = 0
        self._broadcast = frozenset(coalition.broadcast)
        self.ownership = ownership(program, coalition)
        self._plans: dict[str, VerdictPlan] = {}
        self._parts: dict[tuple[str, bool], ActorActions] = {}
        self._shields: dict[Hashable, Automaton] = {}

    def knows(self, actor: str, fact: str, *, member: bool) -> bool:
        known_to = self.program.facts[fact].known_to
        return known_to is None or actor in known_to or (member and fact in self._broadcast)

    def shared_view(self, members: Collection[str]) -> Lowering:
        """The view of the coalition's own clauses: it knows what all its members do."""
        return Lowering(
            knows=lambda fact: all(self.knows(member, fact, member=True) for member in members),
            check=self.meter.check,
            strict=True,
        )

    def plan(self, actor: str) -> VerdictPlan:
        """All that governs the actor but this coalition's own floors. An environment has only its capabilities."""
        if actor not in self._plans:
            if actor in self.program.agents:
                self._plans[actor] = verdict_plan(self.program, actor, playing_for=self.coalition.name)
            else:
                capabilities = self.program.environments[actor].capabilities
                self._plans[actor] = VerdictPlan(agent=actor, revision="", capabilities=capabilities, tools=())
        return self._plans[actor]

    def part(self, actor: str, *, member: bool) -> ActorActions:
        if (actor, member) not in self._parts:
            self._parts[actor, member] = _ActorBuilder(self, actor, member=member).build()
        return self._parts[actor, member]

    def actions(self, actor: str, *, member: bool) -> list[Action]:
        return self.part(actor, member=member).actions

    def monitors(self, clause: Clause, views: Mapping[Hashable, Lowering]) -> list[Automaton]:
        return [
            Automaton(self.new_slot(), clause, part, {tool: _tests(part, view) for tool, view in views.items()})
            for part in split_conjuncts(watched_formula(clause))
        ]

    def new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def shared(self, monitor: Automaton) -> Automaton:
        """Agents under one rule, who know the same of it, need only one monitor."""
        return self._shields.setdefault((monitor.formula, *monitor.tests[ANY_MOVE].values()), monitor)


def _tests(formula: temporal.Formula, view: Lowering) -> dict[Hashable, Prop]:
    suits = {leaf: view.can_be(leaf.wanted, leaf.condition) for leaf in leaves(formula)}
    return {leaf: prop if leaf.wanted else negate(prop) for leaf, prop in suits.items()}


class Arena:
    """One coalition against its opposition. With `recruits` it is the bare game of `ensure`, with them as members."""

    def __init__(self, cast: ActionFactory, *, recruits: Collection[str] | None = None) -> None:
        program, coalition = cast.program, cast.coalition
        self.program = program
        self.coalition = coalition
        self.meter = cast.meter
        self.members = sorted({*coalition.agents, *(recruits or ())})
        others = (*program.agents, *program.environments) if coalition.against is None else coalition.against
        self.opposition = sorted(set(others).difference(self.members))
        parts = {actor: cast.part(actor, member=actor in self.members) for actor in (*self.members, *self.opposition)}
        self._counting = [part for part in parts.values() if part.joint_counters or part.joint_watchers]
        self.actions = [self._seen_by_others(action) for part in parts.values() for action in part.actions]
        seen = cache(self._seen_by_others)
        self.written_steps = {place: seen(step) for part in parts.values() for place, step in part.steps.items()}
        view = cast.shared_view(coalition.agents)
        self.goal = view.can_be(True, coalition.ensure.condition)
        kept = [clause for clause in coalition.clauses if clause.kind != "budget" and recruits is None]
        self.kept = [monitor for clause in kept for monitor in cast.monitors(clause, {ANY_MOVE: view})]
        self.floors = [monitor for monitor in self.kept if monitor.clause.kind == "floor"]
        self.shields = [monitor for monitor in self.kept if monitor.clause.kind == "shield"]
        members = coalition.agents if recruits is None else ()
        self.own_rules = [rule for member in members for rule in parts[member].own_rules]
        by_actor = {action.actor: action.shields for action in self.actions}
        owed = [rule.monitors for rule in self.own_rules if watches_every_state(rule.clause)]
        self.watching = [*self.kept, *dict.fromkeys(one for found in (*by_actor.values(), *owed) for one in found)]
        self.slot_count = cast.slot_count

    def _seen_by_others(self, action: Action) -> Action:
        """A member's action, with the counters and monitors that it moves in the rules of the other actors."""
        if not self._counting:
            return action
        parts, key = self._counting, (action.actor, action.task)
        counters = (one for part in parts for one in part.joint_counters if key in one.weights)
        observers = tuple(one for part in parts for one in part.joint_watchers if key in one.tests)
        return replace(action, counters=(*action.counters, *counters), observers=observers)

    @cached_property
    def by_name(self) -> Mapping[tuple[str, str], Action]:
        return {(action.actor, action.task): action for action in self.actions}

    def stirred_by(self, facts: Iterable[str]) -> dict[Automaton, None]:
        """The monitors whose residuals can change in a move that changes only these facts."""
        counting_moves, readers = self._readers
        return dict.fromkeys((*counting_moves, *(monitor for fact in facts for monitor in readers.get(fact, ()))))

    @cached_property
    def _readers(self) -> tuple[list[Automaton], dict[Variable, list[Automaton]]]:
        readers: dict[Variable, list[Automaton]] = {}
        for monitor in self.watching:
            for fact in monitor.reads:
                readers.setdefault(fact, []).append(monitor)
        return [monitor for monitor in self.watching if monitor.counts_moves], readers
