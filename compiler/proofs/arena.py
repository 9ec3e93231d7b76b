"""Who plays, and with what: a coalition's part of the program as actions over facts, counters and monitors."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cc2.arith import temporal

from ..meaning.sides import tool_view
from ..model import expressions as ex
from ..model.monitors import leaves, watched_formula, watches_every_state
from ..model.plans import Capability, Clause, CoalitionPlan, Program
from ..model.printing import show, show_atom, show_clause
from ..model.verdict_plan import scopes_along, verdict_plan
from .automata import ANY_MOVE, Monitor, separated
from .counters import Counter, Tallies
from .limits import Meter
from .logic import Prop, Variable, all_of, negate, variables
from .lowering import Lowering


@dataclass(frozen=True, slots=True)
class Condition:
    """One thing that must hold before a call. `source` is a clause, a `requires`, `times` or a view."""

    source: Clause | ex.Expression | int | frozenset[str]
    prop: Prop
    assumed: bool = False

    def __str__(self) -> str:
        if isinstance(self.source, int):
            return f"times: {self.source}"
        if isinstance(self.source, frozenset):
            return f"view tools: [{', '.join(map(show_atom, sorted(self.source)))}]"
        return show_clause(self.source) if isinstance(self.source, Clause) else f"requires: {show(self.source)}"

    @property
    def is_budget(self) -> bool:
        return isinstance(self.source, Clause) and self.source.kind == "budget"

    @property
    def limits(self) -> bool:
        return isinstance(self.source, int) or self.is_budget

    @property
    def written(self) -> ex.Expression:
        if isinstance(self.source, int | frozenset):
            return ex.TRUE
        return self.source.condition if isinstance(self.source, Clause) else self.source

    @property
    def reads(self) -> list[Variable]:
        return [*sorted(ex.facts_in(self.written)), *variables(self.prop)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Action:
    """One actor's capability. Its actor's `shields` see every state, and its `watchers` only calls such as this."""

    actor: str
    capability: Capability
    opposing: bool
    conditions: tuple[Condition, ...]
    shields: tuple[Monitor, ...] = ()
    watchers: tuple[Monitor, ...] = ()
    counters: tuple[Counter, ...] = ()

    @property
    def task(self) -> str:
        return self.capability.name

    @cached_property
    def limiter(self) -> Counter | None:
        """A counter by which `times` or a budget lets it be used only so often, if there is one."""
        read = {slot for condition in self.conditions if condition.limits for slot in variables(condition.prop)}
        return min((one for one in self.counters if one.slot in read), key=lambda one: one.cap, default=None)

    @cached_property
    def guard(self) -> Prop:
        return all_of(condition.prop for condition in self.conditions)

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        """What its conditions and watchers read."""
        watched = (one for watcher in self.watchers for one in (watcher.slot, *watcher.reads))
        return tuple(dict.fromkeys((*(one for condition in self.conditions for one in condition.reads), *watched)))

    @cached_property
    def changes(self) -> tuple[str, ...]:
        return tuple(sorted(self.capability.changes))

    @cached_property
    def uncertain(self) -> tuple[str, ...]:
        return tuple(sorted({*self.capability.may_set, *self.capability.may_clear}))

    @cached_property
    def writes(self) -> tuple[Variable, ...]:
        return (
            *self.changes,
            *(counter.slot for counter in self.counters),
            *(watcher.slot for watcher in self.watchers),
        )


class Cast:
    """Makes the actions and monitors of a program's actors, each only once however many games they play in."""

    def __init__(self, program: Program, meter: Meter, coalition: CoalitionPlan) -> None:
        self.program = program
        self.coalition = coalition
        self.meter = meter
        self.slot_count = 0
        self._broadcast = frozenset(coalition.broadcast)
        self._actions: dict[tuple[str, bool], list[Action]] = {}
        self._shields: dict[Hashable, Monitor] = {}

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

    def actions(self, actor: str, *, member: bool) -> list[Action]:
        if (actor, member) not in self._actions:
            if actor in self.program.agents:
                plan = verdict_plan(self.program, actor, playing_for=self.coalition.name)
                held, clauses = plan.capabilities, [rule.clause for rule in plan.rules]
            else:
                held, clauses = self.program.environments[actor].capabilities, []
            self._actions[actor, member] = self._make_actions(actor, member, held, clauses)
        return self._actions[actor, member]

    def monitors(self, clause: Clause, views: Mapping[str, Lowering]) -> list[Monitor]:
        return [
            Monitor(self._new_slot(), clause, part, {tool: _tests(part, view) for tool, view in views.items()})
            for part in separated(watched_formula(clause))
        ]

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _make_actions(
        self, actor: str, member: bool, held: Mapping[str, Capability], clauses: Sequence[Clause]
    ) -> list[Action]:
        tallies = Tallies(held, self._new_slot)
        view = Lowering(knows=lambda fact: self.knows(actor, fact, member=member), check=self.meter.check)
        conditions = {
            tool: _conditions(held[tool], clauses, replace(view, tool=tool), tallies) for tool in sorted(held)
        }
        # A member's step runs a tool, which it must see. A move of the opposition is only reported.
        if member and (visible := self._visible(actor)) is not None:
            for tool in held.keys() - visible:
                conditions[tool].insert(0, Condition(visible, False))
        shields: list[Monitor] = []
        watchers: list[Monitor] = []
        for clause in clauses:
            if clause.kind not in ("shield", "floor"):
                continue
            if watches_every_state(clause):
                shields += map(self._shared, self.monitors(clause, {ANY_MOVE: replace(view, strict=member)}))
                continue
            views = {tool: replace(view, tool=tool, tallies=tallies) for tool in conditions if clause.covers(tool)}
            watchers += self.monitors(clause, views)
            for tool, used in views.items():
                conditions[tool].append(Condition(clause, True, used.assumed))
        counters, shared = tallies.used, tuple(dict.fromkeys(shields))
        return [
            Action(
                actor=actor,
                capability=held[tool],
                opposing=not member,
                conditions=tuple(found),
                shields=shared,
                watchers=tuple(watcher for watcher in watchers if tool in watcher.tests),
                counters=tuple(counter for counter in counters if tool in counter.weights),
            )
            for tool, found in conditions.items()
        ]

    def _visible(self, agent: str) -> frozenset[str] | None:
        plan = self.program.agents[agent]
        return tool_view(plan, scopes_along(self.program, plan.scope))

    def _shared(self, monitor: Monitor) -> Monitor:
        """Agents under one rule, who know the same of it, need only one monitor."""
        return self._shields.setdefault((monitor.formula, *monitor.tests[ANY_MOVE].values()), monitor)


def _tests(formula: temporal.Formula, view: Lowering) -> dict[Hashable, Prop]:
    suits = {leaf: view.can_be(leaf.wanted, leaf.condition) for leaf in leaves(formula)}
    return {leaf: prop if leaf.wanted else negate(prop) for leaf, prop in suits.items()}


def _conditions(capability: Capability, clauses: Iterable[Clause], view: Lowering, tallies: Tallies) -> list[Condition]:
    view.tallies = tallies
    view.check()

    def lowered(source: Clause | ex.Expression, condition: ex.Expression) -> Condition:
        view.assumed = False
        return Condition(source, view.can_be(True, condition), view.assumed)

    found = [lowered(capability.requires, capability.requires)]
    if capability.times is not None:
        found.append(Condition(capability.times, tallies.within_times(capability.name, capability.times)))
    for clause in clauses:
        if clause.kind == "hard" and clause.covers(capability.name):
            found.append(lowered(clause, clause.condition))
        elif clause.kind == "budget" and clause.covers(capability.name):
            found.append(Condition(clause, tallies.within_budget(capability.name, clause)))
    return found


class Arena:
    """One coalition against its opposition. With `recruits` it is the bare game of `ensure`, with them as members."""

    def __init__(self, cast: Cast, *, recruits: Collection[str] | None = None) -> None:
        program, coalition = cast.program, cast.coalition
        self.program = program
        self.coalition = coalition
        self.meter = cast.meter
        self.members = sorted({*coalition.agents, *(recruits or ())})
        others = (*program.agents, *program.environments) if coalition.against is None else coalition.against
        self.opposition = sorted(set(others).difference(self.members))
        self.actions = [
            *(action for actor in self.members for action in cast.actions(actor, member=True)),
            *(action for actor in self.opposition for action in cast.actions(actor, member=False)),
        ]
        view = cast.shared_view(coalition.agents)
        self.goal = view.can_be(True, coalition.ensure.condition)
        kept = [clause for clause in coalition.clauses if clause.kind != "budget" and recruits is None]
        self.kept = [monitor for clause in kept for monitor in cast.monitors(clause, {ANY_MOVE: view})]
        self.floors = [monitor for monitor in self.kept if monitor.clause.kind == "floor"]
        self.shields = [monitor for monitor in self.kept if monitor.clause.kind == "shield"]
        by_actor = {action.actor: action.shields for action in self.actions}
        self.watching = [*self.kept, *dict.fromkeys(monitor for found in by_actor.values() for monitor in found)]
        self.slot_count = cast.slot_count

    @cached_property
    def by_name(self) -> Mapping[tuple[str, str], Action]:
        return {(action.actor, action.task): action for action in self.actions}

    def stirred_by(self, facts: Iterable[str]) -> dict[Monitor, None]:
        """The monitors whose residuals can change in a move that changes only these facts."""
        counting_moves, readers = self._readers
        return dict.fromkeys((*counting_moves, *(monitor for fact in facts for monitor in readers.get(fact, ()))))

    @cached_property
    def _readers(self) -> tuple[list[Monitor], dict[Variable, list[Monitor]]]:
        readers: dict[Variable, list[Monitor]] = {}
        for monitor in self.watching:
            for fact in monitor.reads:
                readers.setdefault(fact, []).append(monitor)
        return [monitor for monitor in self.watching if monitor.counts_moves], readers
