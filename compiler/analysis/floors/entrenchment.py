"""Checks a new program against every floor that has ever been published.

Input: the remembered floors by holder (a scope, agent, coalition or path), and the new program. Output: refusals, model
changes, and the records to store. The rule is that the calls which the new program allows, read under the old
declarations, must keep every remembered floor. So there are two checks. With `implies(deployed(), tested())`
remembered:

    1. The new floors must imply it. Dropping it is a refusal, with a run that shows why.
    2. The declarations must not change in its favour. If `build` starts to set `tested`, that is a model change.

An implication that cannot be decided counts as failed, so a limit of the solver never lets a weaker floor through.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Clause, Program
from cc2.compiler.semantics import facts_in, reads_other_threads, scopes_along, watches_every_state
from cc2.compiler.source import Span

from ..conjuncts import conjuncts_of
from ..implication import Premises, implied_syntactically
from ..limits import MAX_REFUSALS, Undecided
from ..witnesses import Witness
from .actors import ActorIndex
from .fact_model import FactModel, own_floors
from .holders import floors_of, for_tools, handovers, live_holders, predecessors, scopes_above
from .memory import Floor, FloorMemory, Holder
from .model_changes import ModelChangeFinder, quantity_changes
from .selections import SelectionModel, renamed_agents

_TOOLS_FOR_EXAMPLES = 8
_STATES_AND_CALLS = "it watches every state, so a floor that reads data or has `on:` cannot replace it"


@dataclass(frozen=True, slots=True)
class FloorRefusal:
    """A remembered floor that the new ones do not imply, or with no `witness` are not proved to.

    `span` is where to fix the new program.
    """

    holder: Holder
    floor: Floor
    witness: Witness | None
    message: str
    span: Span | None

    @property
    def diagnostic(self) -> Diagnostic:
        code = "floor_weakened" if self.witness else "floor_undecided"
        hint = f"keep `{self.floor.text}`; a floor can be reworded or tightened, and nothing overrides it"
        stateful = watches_every_state(self.floor.clause) and self.floor.holder_kind != "coalition"
        return Diagnostic("error", code, self.message, self.span, hint, notes=(_STATES_AND_CALLS,) if stateful else ())


@dataclass(frozen=True, slots=True)
class ModelChange:
    """A change of declarations that makes a floor easier to satisfy. The publisher must accept it with a reason."""

    holder: Holder
    message: str
    span: Span | None

    @property
    def diagnostic(self) -> Diagnostic:
        hint = "if the new declarations are correct, pass --accept-model-change REASON"
        return Diagnostic("error", "floor_model_changed", self.message, self.span, hint)


@dataclass(frozen=True, slots=True)
class NewlyEntrenched:
    """A floor that this program would entrench for the first time."""

    holder: Holder
    floor: Floor

    @property
    def sentence(self) -> str:
        return f"entrenched for the first time on {' '.join(self.holder)}, never to be weakened: {self.floor.text}"


@dataclass(frozen=True, slots=True)
class EntrenchmentResult:
    """The outcome of a check. `memory` holds the changed records, to be stored if the program is published."""

    refusals: tuple[FloorRefusal, ...]
    model_changes: tuple[ModelChange, ...]
    entrenched: tuple[NewlyEntrenched, ...]
    memory: Mapping[Holder, FloorMemory]


def check_entrenchment(
    remembered: Mapping[Holder, FloorMemory],
    program: Program,
    *,
    before: Program | None = None,
    only: Collection[Holder] | None = None,
) -> EntrenchmentResult:
    """Checks every holder that is live in the program, or `only` some.

    `before` is the program that this one replaces. It shows an agent whose name and path both change, a tool that
    passes from one agent to another, and the costs and confidences of agents that have no floor of their own.
    """
    checker = _EntrenchmentCheck(remembered, program, before)
    succeeded = {name for names in checker.replaced.values() for name in names}
    for holder in live_holders(program, remembered, succeeded) if only is None else only:
        if holder[0] == "path" or (holder[0] == "coalition" and holder[1] not in program.coalitions):
            checker.check_retired(holder)
        else:
            checker.check_holder(holder)
    changed = {holder: memory for holder, memory in checker.memory.items() if memory != remembered.get(holder)}
    return EntrenchmentResult(
        tuple(checker.refusals), tuple(checker.changes.values()), tuple(checker.entrenched), changed
    )


class _EntrenchmentCheck:
    """Collects the refusals, model changes and new records, one holder at a time."""

    def __init__(self, remembered: Mapping[Holder, FloorMemory], program: Program, before: Program | None) -> None:
        self._remembered, self._program, self._before = remembered, program, before
        self._model = FactModel(program)
        self._actors = self._model.actors
        earlier = ActorIndex(before) if before else None
        self.replaced = predecessors(earlier, self._actors) if earlier else {}
        self._handovers = handovers(earlier, self._actors) if earlier else {}
        self._quantities = quantity_changes(earlier, self._actors) if earlier else {}
        self.refusals: list[FloorRefusal] = []
        self.changes: dict[str, ModelChange] = {}
        self.entrenched: list[NewlyEntrenched] = []
        self.memory: dict[Holder, FloorMemory] = {}

    def check_holder(self, holder: Holder) -> None:
        """Checks a scope, an agent or a live coalition against all that is remembered for it."""
        old, floors = self._memory_of(holder), floors_of(self._actors, holder)
        kept = self._check_implication(holder, old, floors)
        self._record_model_changes(holder, old)
        # Only a scope remembers all that changes its floors' facts, so it is checked once more as its agents leave.
        for path in sorted({floor.holder for floor in old.floors if floor.holder_kind == "scope"}):
            if not self._actors.under(path) and path not in self._program.scopes:
                self._record_model_changes(("scope", path), self._memory_of(("scope", path)))
        earlier, left = old, FloorMemory()
        if holder[0] == "agent":
            place, name = ("path", self._program.agents[holder[1]].scope), holder[1]
            if (left := self._memory_of(place)).floors and left.members != (name,):
                kept += self._check_implication(holder, left, floors, besides=old.floors)
                self._record_model_changes(holder, left.passed_on(left.members[0], name), ("agent", left.members[0]))
                earlier = old if old.floors else left
            for predecessor in self.replaced.get(name, ()):
                self._compare_with_predecessor(holder, predecessor, floors)
            for giver, tool in self._handovers.get(name, ()):
                if giver not in self.replaced.get(name, ()):
                    self._compare_with_giver(holder, giver, tool, floors)
        if not floors and not kept:
            return
        self.entrenched += [NewlyEntrenched(holder, floor) for floor in self._first_time(holder, old, floors)]
        memory = self._model.memory(holder, list(dict.fromkeys([*floors, *kept])), earlier)
        memory = self.memory[holder] = SelectionModel(self._actors, holder).remembered(memory, (old, left))
        if holder[0] == "agent" and (left.floors or own_floors(holder, floors, old)):
            self.memory[place] = replace(memory, members=(name,))

    def check_retired(self, holder: Holder) -> None:
        """Checks the model of a retired coalition or a vacant path, whose floors the gate still applies."""
        old = self._remembered[holder]
        self._record_model_changes(holder, old)
        memory = self._model.memory(holder, old.floors, old)
        self.memory[holder] = SelectionModel(self._actors, holder).remembered(memory, (old,))

    def _memory_of(self, holder: Holder) -> FloorMemory:
        return self._remembered.get(holder) or FloorMemory()

    def _check_implication(
        self, holder: Holder, old: FloorMemory, floors: Sequence[Floor], *, besides: Collection[Floor] = ()
    ) -> list[Floor]:
        """Refuses each old floor that the new ones do not imply. Returns those that must stay remembered."""
        kept = []
        for found in self._weakened(holder, old, floors, besides) if len(self.refusals) < MAX_REFUSALS else ():
            if isinstance(found, Floor):
                kept.append(found)
                continue
            self.refusals.append(found)
            if len(self.refusals) == MAX_REFUSALS:
                break
        return kept

    def _weakened(
        self, holder: Holder, old: FloorMemory, floors: Sequence[Floor], besides: Collection[Floor] = ()
    ) -> Iterator[FloorRefusal | Floor]:
        # The floors of a scope that still holds the agent are checked with that scope.
        above = (self._memory_of(("scope", path)) for path in scopes_above(self._program, holder))
        settled = {*besides, *(floor for memory in above for floor in memory.floors)}
        writers = {holder, *(("agent", name) for name in old.members)}
        asked = []
        for floor in (each for each in old.floors if each not in settled):
            inherited = holder[0] == "agent" and floor.holder_kind == "agent" and ("agent", floor.holder) not in writers
            owed = for_tools(floor.clause, self._actors.tools(holder[1])) if inherited else floor.clause
            if owed:
                asked.append(replace(floor, clause=owed))
            if owed != floor.clause and not self._kept_syntactically(floor, floors):
                yield floor
        yield from self._unimplied(holder, old, [*asked, *self._handed_over(holder, old)], floors)

    def _kept_syntactically(self, floor: Floor, floors: Sequence[Floor]) -> bool:
        standing = conjuncts_of(each.clause for each in floors if each.behavior is None)
        return all(implied_syntactically(conjunct, standing) for conjunct in conjuncts_of([floor.clause]))

    def _compare_with_predecessor(self, holder: Holder, predecessor: str, floors: Sequence[Floor]) -> None:
        """Checks a new agent against one that it seems to replace.

        That is a guess, so a lost floor is a model change.
        """
        old, name = self._memory_of(("agent", predecessor)), holder[1]
        if (tools := self._actors.tools(name)) is not None:
            old = replace(old, floors=tuple(floor for floor in old.floors if any(map(floor.clause.covers, tools))))
        lost = [found for found in self._weakened(holder, old, floors) if isinstance(found, FloorRefusal)]
        for refusal in lost:
            what = f"{name} takes over tools of {predecessor}, which retires, without keeping `{refusal.floor.text}`"
            self.changes.setdefault(what, ModelChange(holder, what, refusal.span))
        if not lost:
            self._record_model_changes(holder, old.passed_on(predecessor, name), ("agent", predecessor))

    def _compare_with_giver(self, holder: Holder, giver: str, tool: str, floors: Sequence[Floor]) -> None:
        """Checks that an agent that takes over a tool keeps the floors that could stop that tool."""
        old = self._memory_of(("agent", giver))
        changed = {name for name, fact in old.facts.items() if any(each.capability == tool for each in fact.effects)}
        owed = tuple(
            replace(floor, clause=clause)
            for floor in old.floors
            if not watches_every_state(floor.clause) or changed & facts_in(floor.clause.condition)
            if (clause := for_tools(floor.clause, [tool]))
        )
        for found in self._unimplied(holder, old, owed, floors):
            if isinstance(found, FloorRefusal):
                what = f"{holder[1]} takes over {tool} from {giver} without keeping `{found.floor.text}`"
                self.changes.setdefault(what, ModelChange(holder, what, found.span))

    def _record_model_changes(self, holder: Holder, old: FloorMemory, writer: Holder | None = None) -> None:
        if not old.floors:
            return

        def implies(given: Sequence[Clause], asked: Clause, types: Mapping[str, Mapping[str, str]]) -> bool:
            return _counterexample(replace(self._premises(holder, given, old), types=types), asked, ends=False) is None

        found = ModelChangeFinder(
            self._model,
            holder,
            old,
            implies=implies,
            replaced=self.replaced,
            quantities=self._quantities,
            writer=writer,
        )
        for floor, (what, span) in found:
            self._record(holder, floor, what, span)
        for floor, what, span in SelectionModel(self._actors, holder).loosened_guards(old, implies):
            self._record(holder, floor, what, span)
        for floor in old.floors:
            for name in renamed_agents(floor, self._before or self._program, self._program):
                self._record(holder, floor, f"{name} retires as a new agent comes", floor.clause.span)

    def _record(self, holder: Holder, floor: Floor, what: str, span: Span | None) -> None:
        message = f"{what}, which changes what `{floor.text}` ({floor.holder_kind} {floor.holder}) guards"
        self.changes.setdefault(what, ModelChange(holder, message, span))

    def _record_recounting(
        self, holder: Holder, old: FloorMemory, asked: Sequence[Floor], floors: Sequence[Floor]
    ) -> None:
        """Records the floors that are kept only by ones that count the calls of other agents."""

        def implies(given: Sequence[Floor], goal: Floor) -> bool:
            clauses = [floor.clause for floor in given if floor.behavior in (None, goal.behavior)]
            return _counterexample(self._premises(holder, clauses, old), goal.clause) is None

        for floor in asked:
            if what := SelectionModel(self._actors, holder).recounted(old, floor, floors, implies):
                self._record(holder, floor, what, self._span_to_fix(holder, floors, floor))

    def _handed_over(self, holder: Holder, old: FloorMemory) -> list[Floor]:
        """A behavior's floors, as required of each other behavior that has taken over one of its events."""
        now = self._model.triggers(holder[1]) if old.triggers else {}
        return [
            replace(floor, behavior=taker)
            for floor in old.floors
            if floor.behavior
            for taker, events in now.items()
            if taker != floor.behavior
            and set(old.triggers.get(floor.behavior, ())).difference(now.get(floor.behavior, ())).intersection(events)
        ]

    def _unimplied(
        self, holder: Holder, old: FloorMemory, asked: Sequence[Floor], floors: Sequence[Floor]
    ) -> Iterator[FloorRefusal | Floor]:
        """A refusal for each floor that is not implied.

        A floor that is implied only thanks to the declared `args:` is yielded itself, to stay remembered in case they
        change.
        """
        self._record_recounting(holder, old, asked, floors)
        for floor, premises in self._changed(holder, asked, floors, old):
            if (answer := self._gap(holder, old, floor, floors, premises)) is None:
                continue
            if (types := self._types(holder)) and facts_in(floor.clause.condition) <= self._program.facts.keys():
                if (typed := self._gap(holder, old, floor, floors, replace(premises, types=types))) is None:
                    yield floor
                    continue
                answer = typed if isinstance(typed, Witness) else answer
            where = " ".join(holder) + (f", behavior {floor.behavior}" if floor.behavior else "")
            if (floor.holder_kind, floor.holder) != holder:
                where += f", from {floor.holder_kind} {floor.holder}"
            span = self._span_to_fix(holder, [each for each in floors if each not in old.floors], floor)
            if isinstance(answer, Undecided):
                message = f"it cannot be decided whether `{floor.text}` ({where}) is still kept: {answer}"
                yield FloorRefusal(holder, floor, None, message, span)
            else:
                message = f"`{floor.text}` ({where}) would be weakened. It forbids what the new floors allow: {answer}"
                yield FloorRefusal(holder, floor, answer, message, span)

    def _gap(
        self, holder: Holder, old: FloorMemory, goal: Floor, floors: Sequence[Floor], premises: Premises
    ) -> Witness | Undecided | None:
        """Why the floors do not imply the goal, or None if they do.

        Implication takes every `across:` to count the same agents, which is so only for the floors of one holder.
        Where the goal has an `across:` too, `_record_recounting` compares each of them with that one.
        """
        if (answer := _counterexample(premises, goal.clause)) or reads_other_threads(goal.clause.condition):
            return answer
        applying = [each for each in floors if each.behavior in (None, goal.behavior)]
        across = {
            each: (each.holder_kind, each.holder) for each in applying if reads_other_threads(each.clause.condition)
        }
        if len(writers := dict.fromkeys(across.values())) <= 1:
            return None
        for writer in writers:
            clauses = [each.clause for each in applying if across.get(each, writer) == writer]
            if not _counterexample(replace(self._premises(holder, clauses, old), types=premises.types), goal.clause):
                return None
        return Undecided("it follows only by joining floors whose `across:` counts different agents")

    def _first_time(self, holder: Holder, old: FloorMemory, floors: Sequence[Floor]) -> list[Floor]:
        changed = self._changed(holder, own_floors(holder, floors, old), old.floors, old)
        return [
            floor
            for floor, before in changed
            if not all(map(before.implies_syntactically, conjuncts_of([floor.clause])))
        ]

    def _changed(
        self, holder: Holder, goals: Sequence[Floor], floors: Sequence[Floor], old: FloorMemory
    ) -> Iterator[tuple[Floor, Premises]]:
        """Each goal that is not among the floors word for word, with those of them that apply where it does."""
        kept = {(floor.clause, floor.behavior) for floor in floors}
        premises: dict[str | None, Premises] = {}
        for goal in goals:
            if kept.isdisjoint([(goal.clause, None), (goal.clause, goal.behavior)]):
                if goal.behavior not in premises:
                    clauses = [floor.clause for floor in floors if floor.behavior in (None, goal.behavior)]
                    premises[goal.behavior] = self._premises(holder, clauses, old)
                yield goal, premises[goal.behavior]

    def _premises(self, holder: Holder, clauses: Sequence[Clause], old: FloorMemory) -> Premises:
        maybe_unknown = self._unknown_at_start.union(name for name, fact in old.facts.items() if fact.initially is None)
        private = self._private.union(name for name, fact in old.facts.items() if fact.knowers is not None)
        tools = sorted(self._actors.capabilities(holder[1]))[:_TOOLS_FOR_EXAMPLES] if holder[0] == "agent" else []
        unchanged = frozenset(conjuncts_of(set(clauses).intersection(floor.clause for floor in old.floors)))
        return Premises(conjuncts_of(clauses), maybe_unknown, private, tools, unchanged=unchanged)

    def _types(self, holder: Holder) -> dict[str, Mapping[str, str]]:
        """The argument types that the gate holds all of the holder's calls to."""
        (kind, name), program = holder, self._program
        if kind == "agent":
            return {tool: each.args for tool, each in self._actors.capabilities(name).items() if each.args}
        if kind == "coalition":
            return {}
        types = {tool: each.args for scope in scopes_along(program, name) for tool, each in scope.capabilities.items()}
        for held in map(self._actors.capabilities, self._actors.under(name)):
            types = {tool: args for tool, args in types.items() if held[tool].args == args}
        return {tool: args for tool, args in types.items() if args}

    @cached_property
    def _unknown_at_start(self) -> frozenset[str]:
        return frozenset(name for name, fact in self._program.facts.items() if fact.initially is None)

    @cached_property
    def _private(self) -> frozenset[str]:
        return frozenset(name for name, fact in self._program.facts.items() if fact.known_to is not None)

    def _span_to_fix(self, holder: Holder, edited: Sequence[Floor], lost: Floor) -> Span | None:
        """The edited floor that reads the same things as the lost one, or else the holder's declaration."""
        read = {subject for conjunct in conjuncts_of([lost.clause]) for subject in conjunct.subjects}
        for floor in edited:
            if any(conjunct.subjects & read for conjunct in conjuncts_of([floor.clause])):
                return floor.clause.span
        span: Span | None = getattr(getattr(self._program, f"{holder[0]}s").get(holder[1]), "span", None)
        return span


def _counterexample(premises: Premises, clause: Clause, *, ends: bool = True) -> Witness | Undecided | None:
    try:
        return next(filter(None, (premises.counterexample(goal, ends=ends) for goal in conjuncts_of([clause]))), None)
    except Undecided as limit:
        return limit
