"""The moves of a game: capabilities with their preconditions, counters and monitors."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from cc2.compiler.model import Capability, Clause
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import facts_in, show, show_atom, show_clause

from .automata import Automaton
from .counters import CallCounter
from .propositions import Prop, Variable, all_of, variables


@dataclass(frozen=True, slots=True)
class Precondition:
    """One thing that must hold before a call. `source` is a clause, a `requires`, a `times` or a view.

    `assumed` is set when part of it is opaque to the prover and was taken to hold.
    """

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
    def is_usage_limit(self) -> bool:
        return isinstance(self.source, int) or self.is_budget

    @property
    def expression(self) -> ex.Expression:
        if isinstance(self.source, int | frozenset):
            return ex.TRUE
        return self.source.condition if isinstance(self.source, Clause) else self.source

    @property
    def reads(self) -> list[Variable]:
        return [*sorted(facts_in(self.expression)), *variables(self.prop)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Action:
    """One actor's capability as a move of the game.

    `shields` monitor every state for its actor, and `call_monitors` only the calls that they cover. Both can deny it.
    `observers` are the call monitors of other actors' rules, which see it but cannot deny it. A pipeline step whose
    written arguments affect its rules is a separate action, which `variant` identifies.
    """

    actor: str
    capability: Capability
    opposing: bool
    conditions: tuple[Precondition, ...]
    shields: tuple[Automaton, ...] = ()
    call_monitors: tuple[Automaton, ...] = ()
    counters: tuple[CallCounter, ...] = ()
    observers: tuple[Automaton, ...] = ()
    variant: Hashable = None

    @property
    def task(self) -> str:
        return self.capability.name

    @cached_property
    def seen_by(self) -> Mapping[Automaton, Hashable]:
        """Its call monitors and observers, each with the key of its `tests` for this action."""
        observed = dict.fromkeys(self.observers, (self.actor, self.task))
        return dict.fromkeys(self.call_monitors, self.variant or self.task) | observed

    @cached_property
    def bounding_counter(self) -> CallCounter | None:
        """A counter by which `times` or a budget bounds how often it can be taken, if there is one."""
        read = {slot for condition in self.conditions if condition.is_usage_limit for slot in variables(condition.prop)}
        return min((one for one in self.counters if one.slot in read), key=lambda one: one.cap, default=None)

    @cached_property
    def fair(self) -> bool:
        """Whether the coalition can count on each outcome to come in the end. A limit on its tries rules that out."""
        return self.capability.fair and not self.opposing and bool(self.uncertain) and not self.bounding_counter

    @cached_property
    def guard(self) -> Prop:
        return all_of(condition.prop for condition in self.conditions)

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        """The variables that its preconditions and call monitors read."""
        watched = (one for call_monitor in self.seen_by for one in (call_monitor.slot, *call_monitor.reads))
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
            *(call_monitor.slot for call_monitor in self.seen_by),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberRule:
    """A member's own shield or floor that must be met at the end of a run. If `assumed`, it reads opaque data."""

    member: str
    clause: Clause
    monitors: tuple[Automaton, ...]
    assumed: bool = False

    @property
    def active_monitors(self) -> list[Automaton]:
        """Its monitors, less those that cover none of the member's capabilities and so never move."""
        return [monitor for monitor in self.monitors if monitor.tests]

    @property
    def can_be_met(self) -> bool:
        return all(monitor.tests or monitor.met(0) for monitor in self.monitors)
