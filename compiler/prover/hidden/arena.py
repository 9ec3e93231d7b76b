"""The arena of a coalition with hidden facts, in which a state holds only what the members know.

Each group of hidden variables is one slot. A member's step is enabled if it is in every state that they think possible,
and a seen move of the opposition if it is in some. The silent moves are part of the groups, and the opposition's one
move `waiting` stands for any number of them.

A hidden fact keeps its name in a state, where it holds only the last value written or reported. Nothing reads it but
the step that reports it. So a probe is a step with two outcomes, which the opposition picks between.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from itertools import product

from cc2.compiler.model import Capability
from cc2.compiler.semantics import hidden_facts

from ..game import (
    Action,
    ActionFactory,
    Arena,
    Automaton,
    FactIs,
    Precondition,
    Prop,
    StatelessMonitor,
    Variable,
    all_of,
    any_of,
    negate,
    restrict,
    variables,
)
from .grouping import Grouping
from .groups import Group, GroupUpdate
from .guesses import must_be_known
from .local import LocalGame
from .quantifying import Quantifier


def arena_of(factory: ActionFactory, *, recruits: Collection[str] | None = None, seen: Collection[str] = ()) -> Arena:
    """The arena that a coalition is proved in. `seen` names hidden facts to treat as if they were not."""
    hidden = hidden_facts(factory.program, (*factory.coalition.agents, *(recruits or ()))).difference(seen)
    return HiddenArena(factory, hidden, recruits=recruits) if hidden else Arena(factory, recruits=recruits)


@dataclass(frozen=True, eq=False, kw_only=True)
class KnownAction(Action):
    """An action as the members know it. `declared` is the one that it comes from.

    `risks` says where each of its hidden shields would deny it. A seen move whose narrowing reads a fact that it also
    changes has one of its `cases` for each value that those facts had, since an update sees only their new values.
    """

    declared: Action
    updates: Mapping[Group, GroupUpdate]
    risks: Sequence[tuple[Automaton, Prop]] = ()
    cases: Sequence["KnownAction"] = ()

    @cached_property
    def seen_by(self) -> Mapping[Automaton, Hashable]:
        monitors = {one: self.declared.seen_by[one] for one in (*self.call_monitors, *self.observers)}
        return monitors | dict[Automaton, Hashable](self.updates.items())

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        """Of a group only its slot, so that a step which touches many does not tie their facts in the order."""
        monitors = (one for one in self.seen_by if one not in self.updates)
        watched = (one for monitor in monitors for one in (monitor.slot, *monitor.reads))
        tested = (one for condition in self.conditions for one in condition.reads)
        return tuple(dict.fromkeys((*tested, *watched, *(group.slot for group in self.updates))))


class HiddenArena(Arena):
    """An arena with hidden facts. `summaries` gives what stands for each monitor that reads a hidden variable."""

    def __init__(self, factory: ActionFactory, hidden: Set[str], *, recruits: Collection[str] | None = None) -> None:
        super().__init__(factory, recruits=recruits)
        self.hidden = frozenset(hidden)
        self._grouping = grouping = Grouping(self, self.hidden)
        self.groups = self._make_groups(factory)
        self.slot_count = factory.slot_count
        self.group_of = {variable: group for group in self.groups for variable in group.local.index}
        self.just_after = Quantifier(self.group_of, self.resources.check, grown=False)
        self.later = Quantifier(self.group_of, self.resources.check, grown=True)
        self.summaries: dict[Automaton, StatelessMonitor] = {}
        self.declared_goal, self.goal = self.goal, self.just_after.certainly(self.goal)
        self._known_shields, known = cache(self._summarized), cache(self._known)
        self.silent = set(grouping.silent)
        self._by_name = {(one.actor, one.task): known(one) for one in self.actions}
        seen = (one for one in self._by_name.values() if one.declared not in self.silent)
        self.waiting = Action(actor="", capability=Capability(name=""), opposing=True, conditions=())
        self.always_relevant = [self.waiting] if any(group.local.silent for group in self.groups) else []
        self.actions = [*(case for one in seen for case in one.cases or [one]), *self.always_relevant]
        self.written_steps = {place: known(step) for place, step in self.written_steps.items()}
        self.declared_clause_monitors = self.clause_monitors
        self.clause_monitors = list(self._summarized(self.clause_monitors))
        self.floors, self.shields = list(self._summarized(self.floors)), list(self._summarized(self.shields))
        self.member_rules = [replace(rule, monitors=self._summarized(rule.monitors)) for rule in self.member_rules]
        self.state_monitors = [*(one for one in self.state_monitors if not grouping.hides(one)), *self.groups]
        self._surround_groups()
        self.tracked_facts = {one for group in self.groups for one in group.reads if isinstance(one, str)}

    @cached_property
    def by_name(self) -> Mapping[tuple[str, str], Action]:
        """The silent moves are here too, for a run that is told of one."""
        return self._by_name

    def affected_monitors(self, facts: Iterable[str]) -> dict[Automaton, None]:
        return super().affected_monitors(facts) | dict.fromkeys(self.groups)

    def _make_groups(self, factory: ActionFactory) -> list[Group]:
        grouping = self._grouping
        number_of = {one: number for number, members in enumerate(grouping.groups) for one in members}
        silent: dict[int, list[Action]] = defaultdict(list)
        for move in grouping.silent:
            for number in {number_of[one] for one in grouping.written_by(move)}:
                silent[number].append(move)
        games = (LocalGame(one, silent[number], grouping, self.resources) for number, one in enumerate(grouping.groups))
        return [Group(factory.new_slot(), local, self.program.facts) for local in games]

    def _surround_groups(self) -> None:
        updates: dict[Group, dict[Action, GroupUpdate]] = {group: {} for group in self.groups}
        writers: dict[str, list[Action]] = {fact: [] for fact in self.program.facts if fact not in self.hidden}
        for action in dict.fromkeys((*self.actions, *self.written_steps.values())):
            for group, update in action.updates.items() if isinstance(action, KnownAction) else ():
                updates[group][action] = update
            for fact in writers.keys() & action.changes:
                writers[fact].append(action)
        for group, found in updates.items():
            group.surround(found, writers)

    def _summarized(self, monitors: Iterable[Automaton]) -> tuple[Automaton, ...]:
        return tuple(self._summary(one) if self._grouping.hides(one) else one for one in monitors)

    def _summary(self, monitor: Automaton) -> StatelessMonitor:
        if monitor not in self.summaries:
            kept, met = map(self.just_after.certainly, self.conditions_of(monitor))
            self.summaries[monitor] = StatelessMonitor(monitor, kept, met, final=monitor in self._grouping.stateless)
        return self.summaries[monitor]

    def conditions_of(self, monitor: Automaton) -> tuple[Prop, Prop]:
        """The single states in which a monitor that reads a hidden variable is not violated, and is met."""
        grouping = self._grouping
        if monitor in grouping.stateless:
            return monitor.invariant or False, True
        residuals = range(len(monitor.residuals))
        violated = grouping.in_residuals(monitor, list(filter(monitor.violated, residuals)))
        return negate(violated), grouping.in_residuals(monitor, list(filter(monitor.met, residuals)))

    def _known(self, action: Action) -> KnownAction:
        grouping = self._grouping
        shields = self._known_shields(action.shields)
        at_risk = [one for one in action.shields if grouping.hides(one)]
        denying = [one for one in action.call_monitors if grouping.hides(one)] + (at_risk if action.opposing else [])
        conditions = [*action.conditions]
        conditions += [Precondition(one.clause, negate(grouping.at_risk(action, one))) for one in denying]
        known = KnownAction(
            **{entry.name: getattr(action, entry.name) for entry in fields(action)}, declared=action, updates={}
        )
        known = replace(
            known,
            capability=self._as_known(action),
            conditions=self._possible(conditions) if action.opposing else self._certain(action, conditions),
            shields=tuple(one for one in shields if not (action.opposing and isinstance(one, StatelessMonitor))),
            call_monitors=tuple(one for one in action.call_monitors if not grouping.hides(one)),
            observers=tuple(one for one in action.observers if not grouping.hides(one)),
            counters=tuple(one for one in action.counters if one.slot not in grouping.hidden),
            risks=[(one, self.later.possibly(grouping.at_risk(action, one))) for one in at_risk if not action.opposing],
        )
        if action in self.silent:
            return known
        narrowing = grouping.narrowing.get(action, [])
        read = {one for part in narrowing for one in variables(part)}
        if not (overwritten := sorted(read.intersection(action.changes) - self.hidden)):
            return self._with_updates(known, narrowing)
        cases = []
        for values in product((False, True), repeat=len(overwritten)):
            self.resources.check()
            before = dict(zip(map(str, overwritten), values, strict=True))
            holds = Precondition(action.capability.requires, all_of(map(FactIs, before, values)))
            case = replace(known, conditions=(*known.conditions, holds))
            cases.append(self._with_updates(case, [restrict(part, before) for part in narrowing]))
        return replace(known, cases=cases)

    def _with_updates(self, action: KnownAction, narrowing: Sequence[Prop]) -> KnownAction:
        declared = action.declared
        revealed = () if declared.opposing else declared.capability.reveals
        touched: list[Variable] = [*self._grouping.written_by(declared), *revealed]
        parts: dict[Group, list[Prop]] = {self.group_of[one]: [] for one in touched if one in self.group_of}
        for part in narrowing:
            for variable in self._grouping.hidden_in(part)[:1]:
                parts.setdefault(self.group_of[variable], []).append(part)
        updates = {group: GroupUpdate(declared, all_of(found)) for group, found in parts.items()}
        return replace(action, updates=updates)

    def _as_known(self, action: Action) -> Capability:
        """The capability with no hidden outcome but those that it reports, which can be either."""
        capability = action.capability
        reported = (
            set() if action.opposing else self.hidden.intersection(capability.reveals) - capability.certain.keys()
        )
        may_set, may_clear = ({*one} - self.hidden | reported for one in (capability.may_set, capability.may_clear))
        return replace(capability, may_set=tuple(sorted(may_set)), may_clear=tuple(sorted(may_clear)))

    def _certain(self, step: Action, conditions: Iterable[Precondition]) -> tuple[Precondition, ...]:
        certainly = self.later.certainly
        known = (
            Precondition(reader.source, any_of(map(certainly, values)))
            for reader, values in must_be_known(step, self.hidden)
        )
        return (*(replace(one, prop=certainly(one.prop)) for one in conditions), *known)

    def _possible(self, conditions: Iterable[Precondition]) -> tuple[Precondition, ...]:
        """One state must meet them all, so each takes in the hidden ones before it."""
        found, so_far = [], []
        for condition in conditions:
            if hidden := bool(self._grouping.hidden_in(condition.prop)):
                so_far.append(condition.prop)
            found.append(replace(condition, prop=self.later.possibly(all_of(so_far))) if hidden else condition)
        return tuple(found)
