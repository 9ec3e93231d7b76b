"""What one actor brings to a game: its capabilities as actions, with the counters and monitors of its rules."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Clause
from cc2.compiler.semantics.formulas import watches_every_state
from cc2.compiler.semantics.invariants import needs_monitor
from cc2.compiler.semantics.verdict_plan import Rule, visible_tools

from .actions import Action, MemberRule, Precondition
from .automata import ANY_MOVE, Automaton
from .counters import CallCounter, CounterSet
from .lowering import Lowering
from .undeclared import opposing_plan, undeclared_moves
from .written_values import StepIndex, WrittenValues, written_values

if TYPE_CHECKING:
    from .arena import ActionFactory


@dataclass(frozen=True)
class ActorActions:
    """`steps` holds the steps of the pipeline that differ from the plain `actions`.

    Some rules take in every member's calls, so the other members move `joint_counters` and `joint_watchers` too.
    """

    actions: list[Action]
    steps: Mapping[StepIndex, Action]
    own_rules: list[MemberRule]
    joint_counters: list[CallCounter]
    joint_watchers: list[Automaton]


class _ActorBuilder:
    """Its views and conditions are keyed by a tool's name, by a step's `variant`, or by another member and its tool."""

    def __init__(self, cast: ActionFactory, actor: str, *, member: bool) -> None:
        self._cast, self._actor, self._member = cast, actor, member
        self._plan = plan = cast.plan(actor) if member else opposing_plan(cast.program, cast.plan(actor))
        self._held = {**plan.capabilities, **({} if member else undeclared_moves(plan))}
        # A member's step runs a tool, which it must see. A move of the opposition is only reported.
        self._visible = visible_tools(cast.program, actor) if member else None
        self._watched = [rule for rule in plan.rules if rule.clause.kind in ("shield", "floor")]
        self._barring = [rule for rule in plan.rules if rule.clause.kind in ("hard", "shield", "floor")]
        self._joint = [rule.clause for rule in self._barring if rule.sees_every_member]
        self._others = self._of_other_members()
        self._tallies = CounterSet(self._held, cast.new_slot)
        every = dict[Hashable, Capability]([*self._held.items(), *self._others.items()])
        self._joint_tallies = CounterSet(every, cast.new_slot) if self._others else self._tallies
        self._view = Lowering(knows=lambda fact: cast.knows(actor, fact, member=member), check=cast.meter.check)
        self._views: dict[Hashable, Lowering] = {
            tool: replace(self._view, tool=tool, tallies=self._tallies) for tool in sorted(self._held)
        }
        self._joint_views = {key: replace(view, tallies=self._joint_tallies) for key, view in self._views.items()}
        for other, tool in self._others:
            view = replace(self._view, tool=tool, tallies=self._joint_tallies, other_member=other)
            self._joint_views[other, tool] = view
        self._conditions: dict[Hashable, list[Precondition]] = {}
        self._shields: list[Automaton] = []
        self._watchers: list[Automaton] = []
        self._joint_watchers: list[Automaton] = []

    def build(self) -> ActorActions:
        variants = self._add_variants() if self._member else {}
        self._conditions = {key: list(self._before_call(key)) for key in self._views}
        own_rules = [rule for rule in map(self._watch, self._watched) if rule]
        counters = list(dict.fromkeys((*self._tallies.used, *self._joint_tallies.used)))
        shields = tuple(dict.fromkeys(self._shields))
        actions = {
            key: Action(
                actor=self._actor,
                capability=self._held[view.tool],
                opposing=not self._member,
                conditions=tuple(self._conditions[key]),
                shields=shields,
                watchers=tuple(watcher for watcher in self._watchers if key in watcher.tests),
                counters=tuple(counter for counter in counters if view.tool in counter.weights),
                variant=None if key in self._held else key,
            )
            for key, view in self._views.items()
        }
        return ActorActions(
            actions=[actions[tool] for tool in sorted(self._held)],
            steps={place: actions[key] for place, key in variants.items()},
            own_rules=own_rules,
            joint_counters=self._joint_tallies.used if self._others else [],
            joint_watchers=self._joint_watchers,
        )

    def _of_other_members(self) -> dict[tuple[str, str], Capability]:
        """Their capabilities by member and tool, if a rule of this actor could see their calls."""
        members = self._cast.coalition.agents if any(map(_reads_earlier_calls, self._joint)) else ()
        plans = (self._cast.plan(member) for member in members if member != self._actor)
        return {(plan.agent, tool): one for plan in plans for tool, one in plan.capabilities.items()}

    def _add_variants(self) -> dict[StepIndex, Hashable]:
        """Adds views for each step of the pipeline at which the rules read something that the pipeline fixes."""
        cast = self._cast
        if not cast.coalition.compose or cast.ownership.faults:
            return {}
        stages, owners = cast.coalition.compose.stages, cast.ownership.owners
        rules = [rule.clause.condition for rule in self._barring if not rule.sees_every_member]
        readings = _readings([*rules, *(capability.requires for capability in self._held.values())])
        joint_readings = _readings(clause.condition for clause in self._joint)
        if not readings and not joint_readings:
            return {}
        capabilities = {tool: cast.plan(owner).capabilities[tool] for tool, owner in owners.items()}
        own = {tool for tool, owner in owners.items() if owner == self._actor}
        jointly = dict(written_values(stages, joint_readings, capabilities, counted=owners))
        variants: dict[StepIndex, Hashable] = {}
        keys: dict[tuple[str, WrittenValues, WrittenValues], Hashable] = {}
        for (stage, index), written in written_values(stages, readings, capabilities, counted=own):
            cast.meter.check()
            tool, joint = stages[stage][index].tool, jointly[stage, index]
            if written or joint:
                key = variants[stage, index] = keys.setdefault((tool, written, joint), (tool, len(keys)))
                self._views[key] = replace(self._views[tool], written=written)
                self._joint_views[key] = replace(self._joint_views[tool], written=joint)
        return variants

    def _before_call(self, key: Hashable) -> Iterator[Precondition]:
        view = replace(self._views[key])
        view.check()
        tool, capability = view.tool, self._held[view.tool]
        if self._visible is not None and tool not in self._visible:
            yield Precondition(self._visible, False)
        yield _lowered(capability.requires, capability.requires, view)
        if capability.times is not None:
            yield Precondition(capability.times, self._tallies.within_times(tool, capability.times))
        for rule in self._plan.rules:
            clause = rule.clause
            if clause.kind == "hard" and clause.covers(tool):
                seen = replace(self._joint_views[key]) if rule.sees_every_member else view
                yield _lowered(clause, clause.condition, seen)
            elif clause.kind == "budget" and clause.covers(tool):
                yield Precondition(clause, self._tallies.within_budget(tool, clause))

    def _watch(self, rule: Rule) -> MemberRule | None:
        """Adds the monitors of a shield or floor. Returns it if it is owed at the end of the coalition's run."""
        cast, clause, covered = self._cast, rule.clause, {}
        if watches_every_state(clause):
            view = replace(self._view, strict=self._member)
            monitors = list(map(cast.shared, cast.monitors(clause, {ANY_MOVE: view})))
            self._shields += monitors
        else:
            views = self._joint_views if rule.sees_every_member else self._views
            covered = {key: replace(view) for key, view in views.items() if clause.covers(view.tool)}
            monitors = cast.monitors(clause, covered)
            self._watchers += monitors
            if rule.sees_every_member and needs_monitor(clause):
                self._joint_watchers += monitors
            for key in covered.keys() & self._conditions.keys():
                self._conditions[key].append(Precondition(clause, True, covered[key].assumed))
        # Another coalition's floor holds a member back, but only that coalition's run has to meet it.
        if not self._member or not needs_monitor(clause) or rule.holder_kind == "coalition":
            return None
        assumed = any(view.assumed for view in covered.values())
        return MemberRule(member=self._actor, clause=clause, monitors=tuple(monitors), assumed=assumed)


def _lowered(source: Clause | ex.Expression, condition: ex.Expression, view: Lowering) -> Precondition:
    view.assumed = False
    prop = view.can_be(True, condition)
    # Its parts can each be true, and yet not together.
    if view.assumed and view.written and view.written.rule_out(condition):
        return Precondition(source, False)
    return Precondition(source, prop, view.assumed)


def _readings(conditions: Iterable[ex.Expression]) -> list[ex.Expression]:
    parts = (part for condition in conditions for part in ex.walk(condition))
    return list(dict.fromkeys(part for part in parts if isinstance(part, ex.Field | ex.Last | ex.Total)))


def _reads_earlier_calls(clause: Clause) -> bool:
    counts = any(isinstance(part, ex.Calls | ex.Spent) for part in ex.walk(clause.condition))
    return counts or (ex.is_temporal(clause.condition) and needs_monitor(clause) and not watches_every_state(clause))
