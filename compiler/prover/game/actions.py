"""One actor's moves as a proof sees them, with what must hold before each."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Clause
from cc2.compiler.semantics.printing import show, show_atom, show_clause

from .automata import Automaton
from .counters import CallCounter
from .propositions import Prop, Variable, all_of, variables


@dataclass(frozen=True, slots=True)
class Precondition:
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
    """One actor's capability. Its actor's `shields` see every state, and its `watchers` only calls such as this.

    `observers` are the watchers of other actors' rules, which see it but cannot deny it.
    A step of a pipeline whose written arguments bear on its rules is an action of its own, which `variant` names.
    """

    actor: str
    capability: Capability
    opposing: bool
    conditions: tuple[Precondition, ...]
    shields: tuple[Automaton, ...] = ()
    watchers: tuple[Automaton, ...] = ()
    counters: tuple[CallCounter, ...] = ()
    observers: tuple[Automaton, ...] = ()
    variant: Hashable = None

    @property
    def task(self) -> str:
        return self.capability.name

    @cached_property
    def seen_by(self) -> Mapping[Automaton, Hashable]:
        """Its watchers and observers, each with the key of the tests that it has for this action."""
        observed = dict.fromkeys(self.observers, (self.actor, self.task))
        return dict.fromkeys(self.watchers, self.variant or self.task) | observed

    @cached_property
    def limiter(self) -> CallCounter | None:
        """A counter by which `times` or a budget lets it be used only so often, if there is one."""
        read = {slot for condition in self.conditions if condition.limits for slot in variables(condition.prop)}
        return min((one for one in self.counters if one.slot in read), key=lambda one: one.cap, default=None)

    @cached_property
    def guard(self) -> Prop:
        return all_of(condition.prop for condition in self.conditions)

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        """What its conditions and watchers read."""
        watched = (one for watcher in self.seen_by for one in (watcher.slot, *watcher.reads))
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
            *(watcher.slot for watcher in self.seen_by),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberRule:
    """A member's own shield or floor that is owed at the end of a run. If `assumed`, it reads what is not modelled."""

    member: str
    clause: Clause
    monitors: tuple[Automaton, ...]
    assumed: bool = False

    @property
    def in_play(self) -> list[Automaton]:
        """Its monitors, less those that cover none of the member's capabilities and so never move."""
        return [monitor for monitor in self.monitors if monitor.tests]

    @property
    def can_be_met(self) -> bool:
        return all(monitor.tests or monitor.met(0) for monitor in self.monitors)
