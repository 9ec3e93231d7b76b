"""Builds each actor's actions from its capabilities, with the counters and monitors of its rules."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from cc2.arith import temporal
from cc2.compiler.model import Capability, Clause, CoalitionPlan, Program
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Rule,
    VerdictPlan,
    assign_owners,
    build_verdict_plan,
    hidden_facts,
    leaves,
    needs_monitor,
    reads_of,
    visible_tools,
    watched_formula,
    watches_every_state,
)

from ..limits import ResourceLimit
from .actions import Action, MemberRule, Precondition
from .automata import ANY_MOVE, Automaton, split_conjuncts
from .counters import CallCounter, CounterSet
from .history import NO_HISTORY, History
from .lowering import Lowering
from .partition import connected
from .propositions import Prop, all_of, conjuncts, negate, variables
from .residuals import ResidualTable
from .undeclared import opposing_plan, undeclared_moves
from .written_values import Reading, StepIndex, WrittenValues, written_values


@dataclass(frozen=True)
class ActorActions:
    """The actions of one actor. `steps` holds the pipeline's steps that differ from the plain `actions`.

    Some rules count every member's calls, so other members' actions also advance `joint_counters` and `joint_monitors`.
    `monitors` has those of each rule with a memory that the game models exactly.
    """

    actions: list[Action]
    steps: Mapping[StepIndex, Action]
    member_rules: list[MemberRule]
    joint_counters: list[CallCounter]
    joint_monitors: list[Automaton]
    monitors: Mapping[Rule, list[Automaton]]


class ActionFactory:
    """Builds the actions and monitors of a program's actors, once each, however many arenas use them."""

    def __init__(
        self, program: Program, resources: ResourceLimit, coalition: CoalitionPlan, history: History = NO_HISTORY
    ) -> None:
        self.history = history
        self.program = program
        self.coalition = coalition
        self.resources = resources
        self.slot_count = 0
        self._broadcast = frozenset(coalition.broadcast)
        self.hidden = hidden_facts(program, coalition.agents)
        self.ownership = assign_owners(program, coalition, revoked=history.revoked)
        self.residual_tables = cache(ResidualTable)
        self._plans: dict[str, VerdictPlan] = {}
        self._actors: dict[tuple[str, bool], ActorActions] = {}
        self._shields: dict[Hashable, Automaton] = {}

    def knows(self, actor: str, fact: str, *, member: bool) -> bool:
        known_to = self.program.facts[fact].known_to
        return known_to is None or actor in known_to or (member and fact in self._broadcast)

    def coalition_lowering(self, members: Collection[str]) -> Lowering:
        """The lowering for the coalition's own clauses. It knows the facts that all the members know."""
        return Lowering(
            knows=lambda fact: all(self.knows(member, fact, member=True) for member in members),
            check=self.resources.check,
            strict=True,
        )

    def plan(self, actor: str) -> VerdictPlan:
        """All that governs the actor but this coalition's own floors. An environment has only its capabilities."""
        if actor not in self._plans:
            if actor in self.program.agents:
                self._plans[actor] = build_verdict_plan(self.program, actor, playing_for=self.coalition.name)
            else:
                capabilities = self.program.environments[actor].capabilities
                self._plans[actor] = VerdictPlan(agent=actor, revision="", capabilities=capabilities, tools=())
        return self._plans[actor]

    def of_actor(self, actor: str, *, member: bool) -> ActorActions:
        if (actor, member) not in self._actors:
            self._actors[actor, member] = _ActorBuilder(self, actor, member=member).build()
        return self._actors[actor, member]

    def actions(self, actor: str, *, member: bool) -> list[Action]:
        return self.of_actor(actor, member=member).actions

    def monitors(self, clause: Clause, lowerings: Mapping[Hashable, Lowering]) -> list[Automaton]:
        whole = [
            Automaton(
                self.new_slot(),
                clause,
                part,
                {tool: _tests(part, lowering) for tool, lowering in lowerings.items()},
                self.residual_tables,
            )
            for part in split_conjuncts(watched_formula(clause))
        ]
        return [part for monitor in whole for part in self._by_hidden_facts(monitor)] if self.hidden else whole

    def _by_hidden_facts(self, monitor: Automaton) -> list[Automaton]:
        """Splits an invariant that speaks of several hidden facts apart, so that its memory does not tie them."""
        if ANY_MOVE not in monitor.tests or (invariant := monitor.invariant) is None:
            return [monitor]
        parts = connected(conjuncts(invariant), lambda part: self.hidden.intersection(variables(part)) or [None])
        (atom,) = monitor.tests[ANY_MOVE]
        tests = ({atom: all_of(part)} for part in parts)
        return [
            Automaton(self.new_slot(), monitor.clause, monitor.formula, {ANY_MOVE: one}, self.residual_tables)
            for one in tests
        ]

    def new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def shared(self, monitor: Automaton) -> Automaton:
        """Interns a monitor, so that agents under one rule, with the same knowledge, share it."""
        return self._shields.setdefault((monitor.formula, *monitor.tests[ANY_MOVE].values()), monitor)


def _tests(formula: temporal.Formula, lowering: Lowering) -> dict[Hashable, Prop]:
    lowered = {leaf: lowering.can_be(leaf.wanted, leaf.condition) for leaf in leaves(formula)}
    return {leaf: prop if leaf.wanted else negate(prop) for leaf, prop in lowered.items()}


class _ActorBuilder:
    """Builds one `ActorActions`.

    Lowerings and preconditions are keyed by a tool's name, by a step's `variant`, or by another member and its tool.
    """

    def __init__(self, factory: ActionFactory, actor: str, *, member: bool) -> None:
        self._factory, self._actor, self._member = factory, actor, member
        self._plan = plan = factory.plan(actor) if member else opposing_plan(factory.program, factory.plan(actor))
        self._capabilities = {**plan.capabilities, **({} if member else undeclared_moves(plan))}
        # A member's step runs a tool, which it must see. A move of the opposition is only reported.
        self._visible = visible_tools(factory.program, actor) if member else None
        self._monitored = [rule for rule in plan.rules if rule.clause.kind in ("shield", "floor")]
        self._blocking = [rule for rule in plan.rules if rule.clause.kind in ("hard", "shield", "floor")]
        self._joint = [rule.clause for rule in self._blocking if rule.sees_every_member]
        self._others = self._of_other_members()
        self._counter_set = CounterSet(self._capabilities, factory.new_slot)
        every = dict[Hashable, Capability]([*self._capabilities.items(), *self._others.items()])
        self._joint_counter_set = CounterSet(every, factory.new_slot) if self._others else self._counter_set
        self._lowering = Lowering(
            knows=lambda fact: factory.knows(actor, fact, member=member), check=factory.resources.check
        )
        self._lowerings: dict[Hashable, Lowering] = {
            tool: replace(self._lowering, tool=tool, counter_set=self._counter_set)
            for tool in sorted(self._capabilities)
        }
        self._joint_lowerings = {
            key: replace(lowering, counter_set=self._joint_counter_set) for key, lowering in self._lowerings.items()
        }
        for other, tool in self._others:
            lowering = replace(self._lowering, tool=tool, counter_set=self._joint_counter_set, other_member=other)
            self._joint_lowerings[other, tool] = lowering
        self._conditions: dict[Hashable, list[Precondition]] = {}
        self._shields: list[Automaton] = []
        self._call_monitors: list[Automaton] = []
        self._joint_monitors: list[Automaton] = []
        self._monitors: dict[Rule, list[Automaton]] = {}

    def build(self) -> ActorActions:
        variants = self._add_variants() if self._member else {}
        self._conditions = {key: list(self._preconditions(key)) for key in self._lowerings}
        member_rules = [rule for rule in map(self._add_monitors, self._monitored) if rule]
        counters = list(dict.fromkeys((*self._counter_set.used, *self._joint_counter_set.used)))
        shields = tuple(dict.fromkeys(self._shields))
        actions = {
            key: Action(
                actor=self._actor,
                capability=self._capabilities[lowering.tool],
                opposing=not self._member,
                conditions=tuple(self._conditions[key]),
                shields=shields,
                call_monitors=tuple(call_monitor for call_monitor in self._call_monitors if key in call_monitor.tests),
                counters=tuple(counter for counter in counters if lowering.tool in counter.weights),
                variant=None if key in self._capabilities else key,
            )
            for key, lowering in self._lowerings.items()
        }
        return ActorActions(
            actions=[actions[tool] for tool in sorted(self._capabilities)],
            steps={place: actions[key] for place, key in variants.items()},
            member_rules=member_rules,
            joint_counters=self._joint_counter_set.used if self._others else [],
            joint_monitors=self._joint_monitors,
            monitors=self._monitors,
        )

    def _of_other_members(self) -> dict[tuple[str, str], Capability]:
        """Their capabilities by member and tool, if a rule of this actor could see their calls."""
        ever = (*self._factory.coalition.agents, *sorted(self._factory.history.former))
        members = ever if any(map(_reads_earlier_calls, self._joint)) else ()
        plans = (self._factory.plan(member) for member in members if member != self._actor)
        return {(plan.agent, tool): one for plan in plans for tool, one in plan.capabilities.items()}

    def _add_variants(self) -> dict[StepIndex, Hashable]:
        """Adds a lowering for each pipeline step at which the rules read a value that the pipeline fixes."""
        factory = self._factory
        if not factory.coalition.compose or factory.ownership.faults:
            return {}
        stages, owners = factory.coalition.compose.stages, factory.ownership.owners
        rules = [rule.clause.condition for rule in self._blocking if not rule.sees_every_member]
        readings = _readings([*rules, *(capability.requires for capability in self._capabilities.values())])
        joint_readings = _readings(clause.condition for clause in self._joint)
        if factory.history.moves:
            # `last` and `total` also depend on the calls already made, which the stages that are left do not show.
            readings = [one for one in readings if isinstance(one, ex.Field)]
            joint_readings = [one for one in joint_readings if isinstance(one, ex.Field)]
        if not readings and not joint_readings:
            return {}
        capabilities = {tool: factory.plan(owner).capabilities[tool] for tool, owner in owners.items()}
        own = {tool for tool, owner in owners.items() if owner == self._actor}
        jointly = dict(written_values(stages, joint_readings, capabilities, counted=owners))
        variants: dict[StepIndex, Hashable] = {}
        keys: dict[tuple[str, WrittenValues, WrittenValues], Hashable] = {}
        for (stage, index), written in written_values(stages, readings, capabilities, counted=own):
            factory.resources.check()
            tool, joint = stages[stage][index].tool, jointly[stage, index]
            if written or joint:
                key = variants[stage, index] = keys.setdefault((tool, written, joint), (tool, len(keys)))
                self._lowerings[key] = replace(self._lowerings[tool], written=written)
                self._joint_lowerings[key] = replace(self._joint_lowerings[tool], written=joint)
        return variants

    def _preconditions(self, key: Hashable) -> Iterator[Precondition]:
        lowering = replace(self._lowerings[key])
        lowering.check()
        tool, capability = lowering.tool, self._capabilities[lowering.tool]
        if self._visible is not None and tool not in self._visible:
            yield Precondition(self._visible, False)
        yield _precondition(capability.requires, capability.requires, lowering)
        if capability.times is not None:
            yield Precondition(capability.times, self._counter_set.within_times(tool, capability.times))
        for rule in self._plan.rules:
            clause = rule.clause
            if clause.kind == "hard" and clause.covers(tool):
                seen = replace(self._joint_lowerings[key]) if rule.sees_every_member else lowering
                yield _precondition(clause, clause.condition, seen)
            elif clause.kind == "budget" and clause.covers(tool):
                yield Precondition(clause, self._counter_set.within_budget(tool, clause))

    def _add_monitors(self, rule: Rule) -> MemberRule | None:
        """Adds the monitors of a shield or floor. Returns it if it is owed at the end of the coalition's run."""
        factory, clause, covered = self._factory, rule.clause, {}
        if watches_every_state(clause):
            lowering = replace(self._lowering, strict=self._member)
            monitors = list(map(factory.shared, factory.monitors(clause, {ANY_MOVE: lowering})))
            self._shields += monitors
        else:
            lowerings = self._joint_lowerings if rule.sees_every_member else self._lowerings
            covered = {key: replace(lowering) for key, lowering in lowerings.items() if clause.covers(lowering.tool)}
            monitors = factory.monitors(clause, covered)
            self._call_monitors += monitors
            if rule.sees_every_member and needs_monitor(clause):
                self._joint_monitors += monitors
            for key in covered.keys() & self._conditions.keys():
                self._conditions[key].append(Precondition(clause, True, covered[key].assumed))
        assumed = any(lowering.assumed for lowering in covered.values())
        if needs_monitor(clause) and not assumed:
            self._monitors[rule] = monitors
        # Another coalition's floor holds a member back, but only that coalition's run has to meet it.
        if not self._member or not needs_monitor(clause) or rule.holder_kind == "coalition":
            return None
        return MemberRule(member=self._actor, clause=clause, monitors=tuple(monitors), assumed=assumed)


def _precondition(source: Clause | ex.Expression, condition: ex.Expression, lowering: Lowering) -> Precondition:
    lowering.assumed = False
    prop = lowering.can_be(True, condition)
    # Its parts can each be true, and yet not together.
    if lowering.assumed and lowering.written and lowering.written.rule_out(condition):
        return Precondition(source, False)
    return Precondition(source, prop, lowering.assumed)


def _readings(conditions: Iterable[ex.Expression]) -> list[Reading]:
    parts = (part for condition in conditions for part in ex.walk(condition))
    return list(dict.fromkeys(part for part in parts if isinstance(part, Reading)))


def _reads_earlier_calls(clause: Clause) -> bool:
    counts = any(read.source in ("calls", "spent") for read in reads_of(clause.condition))
    return counts or (ex.is_temporal(clause.condition) and needs_monitor(clause) and not watches_every_state(clause))
