"""An arena as BDDs: sets of states, and the preimage of a set under each action.

An action has no transition relation. Its preimage undoes, in reverse order, the three parts of a move: the facts
change, then counters and call monitors advance, then the state monitors see the new facts. For an action that requires
`a` and sets `b`, the preimage of `b and c` is `a and c`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator

from ..game import ANY_MOVE, Action, Arena, Automaton, Cone, GameState, Prop, StatelessMonitor, Variable
from .diagrams import Diagram, DiagramManager, substitution
from .invariants import two_literal_invariants
from .ordering import order_variables

# One state, as each bit's number and value; of two values the later counts. oxidd misreads a bit that is left out,
# so a point lists every bit that its model's diagrams can hold.
Point = list[tuple[int, bool]]


@dataclass(frozen=True, slots=True)
class ActionEffect:
    """What an action does, in the form that a preimage needs.

    `slot_values` gives the new bits of counters and call monitors, in terms of their old bits and the new facts, and
    `substitution` applies them. `monitor_step` does the same for state monitors. `values` is the cube of the facts that
    it surely assigns, `written` the set of their variables, and `may` lists its `may_` changes.
    """

    slot_values: Mapping[int, Diagram]
    substitution: BCDDSubstitution | None
    monitor_step: BCDDSubstitution | None
    values: Diagram
    written: Diagram
    may: tuple[tuple[str, bool], ...]


class SymbolicModel:
    """The symbolic form of a cone. A state is its facts, counters and residuals, and which `tracked` steps are done.

    `origin` is the one start of a proof that has a history. With `primed_steps`, the members' steps can be joined in
    one relation, as the opposition's moves always can.
    """

    def __init__(
        self,
        arena: Arena,
        cone: Cone,
        tracked: Sequence[Action] = (),
        *,
        origin: GameState | None = None,
        primed_steps: bool = False,
    ) -> None:
        self._present = origin
        self.arena = arena
        self.cone = cone
        self.done_slot = {step: -1 - index for index, step in enumerate(tracked)}
        opposing = [action for action in cone.actions if action.opposing]
        # A search stops where the coalition's own invariant breaks, so that needs no memory.
        self._invariants = {one: one.invariant for one in arena.clause_monitors if one.invariant is not None}
        call_monitors = dict.fromkeys(
            one for action in cone.actions for one in action.seen_by if one.slot in cone.slots
        )
        owed = (one for rule in arena.member_rules for one in rule.active_monitors if ANY_MOVE not in one.tests)
        call_monitors |= dict.fromkeys(one for one in owed if one.slot in cone.slots)
        remembering = [monitor for monitor in (*cone.state_monitors, *call_monitors) if monitor not in self._invariants]
        self._transitions = {monitor: monitor.explore(arena.resources) for monitor in remembering}
        widths, anchors = self._slots()
        formulas = (arena.goal, *self._invariants.values())
        self.order = order_variables(cone.facts, cone.actions, formulas, anchors)
        self.dd = DiagramManager(
            {variable: widths.get(variable, 1) for variable in self.order.position},
            arena.resources,
            primed=(variable for action in (cone.actions if primed_steps else opposing) for variable in action.writes),
        )
        self._variables = list(self.dd.numbers)
        self._origin = [(number, False) for number in range(len(self.dd.bits))]
        self._digits = cache(self.dd.digits)
        self._true_facts = {fact: (self.dd.numbers[fact][0], True) for fact in cone.facts}
        self._value_slots = [slot for slot in widths if isinstance(slot, int) and slot >= 0]
        self._monitor_bits = {
            one: self._next_bits(one, ANY_MOVE) for one in cone.state_monitors if one in self._transitions
        }
        self._begin(arena.goal)

    def _begin(self, goal: Prop) -> None:
        self.goal = self.dd.of(goal)
        self.opposing = sorted((one for one in self.cone.actions if one.opposing), key=self.order.depth, reverse=True)
        self._monitor_step = self._step_monitors(self._monitor_bits)
        self._last_stepped_back = self.dd.true, self.dd.true
        self._effects: dict[Action, ActionEffect] = {}
        self._enabled: dict[Action, Diagram] = {}
        self._unviolated: dict[str, Diagram] = {}

    def restricted(self, cone: Cone, goal: Prop) -> "SymbolicModel":
        """The model of a part of the cone that shares no variable with the rest, on the same diagrams."""
        part = copy(self)
        for whole in ("consistent_states", "invariant_states", "_starts"):
            vars(part).pop(whole, None)
        part.cone, part._variables = cone, [*cone.facts, *cone.slots]
        part._monitor_bits = {one: self._monitor_bits[one] for one in cone.state_monitors if one in self._monitor_bits}
        part._begin(goal)
        return part

    def violated(self, monitors: Iterable[Automaton]) -> Diagram:
        return self.dd.any_of(
            ~self.dd.of(monitor.kept)
            if isinstance(monitor, StatelessMonitor)
            else ~self.dd.of(self._invariants[monitor])
            if monitor in self._invariants
            else self._in_residuals(monitor, filter(monitor.violated, range(monitor.size)))
            for monitor in monitors
        )

    def unmet(self, monitors: Iterable[Automaton]) -> Diagram:
        """Where a formula is unmet, among the states in which none is violated."""
        return self.dd.any_of(
            ~self.dd.of(monitor.fulfilled)
            if isinstance(monitor, StatelessMonitor)
            else ~self._in_residuals(monitor, filter(monitor.met, range(monitor.size)))
            for monitor in monitors
            if monitor not in self._invariants
        )

    def enabled(self, action: Action) -> Diagram:
        if action not in self._enabled:
            allowed = self.dd.of(action.guard)
            if action.shields or action.call_monitors:
                if action.actor not in self._unviolated:
                    self._unviolated[action.actor] = self.before_monitor_step(~self.violated(action.shields))
                safe = self._unviolated[action.actor] & ~self.violated(action.call_monitors)
                allowed &= self._effect_preimage(self.effect(action), safe, every_outcome=True)
            self._enabled[action] = allowed
        return self._enabled[action]

    def preimage(self, action: Action, target: Diagram, *, every_outcome: bool) -> Diagram:
        """The states where the action is enabled and leads into the target, on every outcome or else on some."""
        self.dd.check()
        effect = self.effect(action)
        if effect.monitor_step is self._monitor_step:
            target = self.before_monitor_step(target)
        elif effect.monitor_step:
            target = target.substitute(effect.monitor_step)
        return self.enabled(action) & self._effect_preimage(effect, target, every_outcome=every_outcome)

    def misses_a_start(self, states: Diagram) -> bool:
        return not self._starts.imp(self._at_start(states)).valid()

    def start_in(self, states: Diagram) -> dict[str, bool] | None:
        """The values of the `:unknown` facts at a start among these states, if there is one."""
        found = self._starts & self._at_start(states)
        if not found.satisfiable():
            return None
        return self.dd.example(
            found, (one for one in self.cone.facts if self.arena.program.facts[one].initially is None)
        )

    def point(self, state: GameState) -> Point:
        if len(self._variables) < len(self.dd.numbers):
            values = (
                (one, one in state.facts if isinstance(one, str) else state.slot_values[one]) for one in self._variables
            )
            return [bit for variable, value in values for bit in self._digits(variable, value)]
        bits = self._origin.copy()
        for bit in filter(None, map(self._true_facts.get, state.facts)):
            bits[bit[0]] = bit
        for slot in filter(state.slot_values.__getitem__, self._value_slots):
            for bit in self._digits(slot, state.slot_values[slot]):
                bits[bit[0]] = bit
        return bits

    def done_bits(self, done: Iterable[Action]) -> Point:
        return [(self.dd.numbers[self.done_slot[step]][0], True) for step in done]

    def outcome_into(self, target: Diagram, action: Action, point: Point) -> dict[str, bool] | None:
        """An outcome of the action that leads from the point into the target, changing as little as it can."""
        effect, before_monitor_step, outcome = self.effect(action), self.before_monitor_step(target), {}

        def possible(narrowed: ActionEffect) -> bool:
            return self._effect_preimage(narrowed, before_monitor_step, every_outcome=False).eval(point)

        if not possible(effect):
            return None
        for fact, value in effect.may:
            effect = replace(effect, may=effect.may[1:])
            if not possible(effect):
                outcome[fact] = value
                values, written = self.dd.equals(fact, value), self.dd.equals(fact, True)
                effect = replace(effect, values=effect.values & values, written=effect.written & written)
        return outcome

    def _at_start(self, states: Diagram) -> Diagram:
        """The monitors have yet to see a declared start, and have seen a run's present state."""
        return states if self._present else self.before_monitor_step(states)

    def _slots(self) -> tuple[dict[Variable, int], dict[int, list[Variable]]]:
        """The width of each slot in play, and the facts that it goes with."""
        widths: dict[Variable, int] = {}
        anchors: dict[int, list[Variable]] = defaultdict(list)
        for action in dict.fromkeys((*self.cone.actions, *self.done_slot)):
            caps = {counter.slot: counter.cap for counter in action.counters if counter.slot in self.cone.slots}
            if action in self.done_slot:
                caps[self.done_slot[action]] = 1
            for slot, cap in caps.items():
                widths[slot] = cap.bit_length()
                anchors[slot] += [fact for fact in (*action.changes, *action.reads) if isinstance(fact, str)]
        for counter in (one for one in self.arena.counters if one.slot in self.cone.slots and one.slot not in widths):
            widths[counter.slot], anchors[counter.slot] = counter.cap.bit_length(), []
        for monitor in self._transitions:
            widths[monitor.slot] = max(1, (monitor.size - 1).bit_length())
            anchors[monitor.slot] += monitor.reads
        return widths, anchors

    def _in_residuals(self, monitor: Automaton, residuals: Iterable[int]) -> Diagram:
        """The states where the monitor has one of these residuals.

        Unused codes go to the last, to keep diagrams small.
        """
        last = monitor.size - 1
        return self.dd.any_of(
            (self.dd.at_least if one == last else self.dd.equals)(monitor.slot, one) for one in residuals
        )

    def _moves(self, monitor: Automaton, tool: Hashable) -> Iterator[tuple[int, Diagram, int]]:
        tests = {key: self.dd.of(prop) for key, prop in monitor.tests[tool].items()}
        for source, values, target in monitor.transitions_on(tool, self._transitions[monitor]):
            yield source, self.dd.all_of(tests[key] if value else ~tests[key] for key, value in values.items()), target

    def _next_bits(self, monitor: Automaton, tool: Hashable) -> dict[int, Diagram]:
        """Each bit of the monitor's next residual."""
        cases: dict[int, list[Diagram]] = {bit: [] for bit in self.dd.numbers[monitor.slot]}
        for source, taken, target in self._moves(monitor, tool):
            taken &= self._in_residuals(monitor, [source])
            for bit, is_set in self.dd.digits(monitor.slot, target):
                cases[bit] += [taken] if is_set else []
        return {bit: self.dd.any_of(found) for bit, found in cases.items()}

    def before_monitor_step(self, target: Diagram) -> Diagram:
        """The states that are in the target once the state monitors have seen their facts."""
        if self._monitor_step and target != self._last_stepped_back[0]:
            self._last_stepped_back = target, target.substitute(self._monitor_step)
        return self._last_stepped_back[1] if self._monitor_step else target

    def effect(self, action: Action) -> ActionEffect:
        if action not in self._effects:
            dd, capability = self.dd, action.capability
            slot_values: dict[int, Diagram] = {}
            for counter in action.counters:
                if counter.slot in dd.numbers:
                    slot_values |= dd.added(counter.slot, counter.weight(action.actor, action.task), counter.cap)
            for call_monitor, key in action.seen_by.items():
                slot_values |= self._next_bits(call_monitor, key)
            every = action.opposing or self.cone.counts_moves
            affected = [
                one
                for one in (() if every else self.arena.affected_monitors(action.changes))
                if one in self._monitor_bits
            ]
            sure = [fact for fact in (*capability.sets, *capability.clears) if fact in dd.numbers]
            may = (*((fact, True) for fact in capability.may_set), *((fact, False) for fact in capability.may_clear))
            self._effects[action] = ActionEffect(
                slot_values=slot_values,
                substitution=substitution(slot_values),
                monitor_step=self._monitor_step
                if every or len(affected) == len(self._monitor_bits)
                else self._step_monitors(affected),
                values=dd.all_of(dd.equals(fact, fact in capability.sets) for fact in sure),
                written=dd.all_of(dd.equals(fact, True) for fact in sure),
                may=tuple(one for one in may if one[0] in dd.numbers),
            )
        return self._effects[action]

    def _step_monitors(self, monitors: Iterable[Automaton]) -> BCDDSubstitution | None:
        return substitution({bit: value for monitor in monitors for bit, value in self._monitor_bits[monitor].items()})

    def _effect_preimage(self, effect: ActionEffect, target: Diagram, *, every_outcome: bool) -> Diagram:
        if effect.substitution:
            target = target.substitute(effect.substitution)
        target = target.apply_exists(BooleanOperator.AND, effect.values, effect.written)
        for fact, value in effect.may:
            changed = target.apply_exists(BooleanOperator.AND, self.dd.equals(fact, value), self.dd.equals(fact, True))
            target = target & changed if every_outcome else target | changed
        return target

    @cached_property
    def consistent_states(self) -> Diagram:
        """The states whose residuals the monitors can have just after seeing those facts."""
        return self.dd.all_of(
            self.dd.any_of(
                taken & self.dd.equals(monitor.slot, target) for _, taken, target in self._moves(monitor, ANY_MOVE)
            )
            for monitor in self._monitor_bits
        )

    @cached_property
    def invariant_states(self) -> Diagram:
        """An over-approximation of the reachable states."""
        facts = self.arena.program.facts
        if self._present:
            facts = {fact: replace(facts[fact], initially=fact in self._present.facts) for fact in self.cone.facts}
        return self.dd.of(two_literal_invariants(self.cone.actions, facts, self.order.position))

    @cached_property
    def _starts(self) -> Diagram:
        if self._present:
            point, bits = dict(self.point(self._present)), self.dd.bits
            numbers = (number for variable in self._variables for number in self.dd.numbers[variable])
            return self.dd.all_of(bits[number] if point[number] else ~bits[number] for number in numbers)
        facts = self.arena.program.facts
        values = {one: facts[one].initially if isinstance(one, str) else False for one in self._variables}
        return self.dd.all_of(self.dd.equals(one, value) for one, value in values.items() if value is not None)
