"""Holds a program to every floor that has ever been published."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..diagnostics import Diagnostic
from ..model import expressions as ex
from ..model.monitors import watches_every_state
from ..model.plans import Clause, Program, lineage
from ..model.verdict_plan import capabilities_of, scopes_along
from ..source import Span
from .demands import demands
from .fact_models import FactModel
from .implication import Premises
from .leanings import leanings
from .limits import MAX_REFUSALS, Undecided
from .memory import Floor, FloorMemory, Holder
from .witnesses import Evaluate, Witness

_TOOLS_FOR_EXAMPLES = 8
_STATES_AND_CALLS = "it watches every state, so a floor that reads data or has `on:` cannot replace it"


@dataclass(frozen=True, slots=True)
class Refusal:
    """With no witness, the implication could not be decided. `span` is where the new program should be mended."""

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
    holder: Holder
    message: str
    span: Span | None

    @property
    def diagnostic(self) -> Diagnostic:
        hint = "if that is how things really are now, pass --accept-model-change REASON"
        return Diagnostic("error", "floor_model_changed", self.message, self.span, hint)


@dataclass(frozen=True, slots=True)
class Entrenched:
    holder: Holder
    floor: Floor

    @property
    def sentence(self) -> str:
        return f"entrenched for the first time on {' '.join(self.holder)}, never to be weakened: {self.floor.text}"


@dataclass(frozen=True, slots=True)
class Entrenchment:
    """`memory` holds the records that differ from the remembered ones, to be stored if the program is published."""

    refusals: tuple[Refusal, ...]
    model_changes: tuple[ModelChange, ...]
    entrenched: tuple[Entrenched, ...]
    memory: Mapping[Holder, FloorMemory]


def check(remembered: Mapping[Holder, FloorMemory], program: Program, *, evaluate: Evaluate) -> Entrenchment:
    review = _Review(program, evaluate)
    refusals: list[Refusal] = []
    changes: dict[str, ModelChange] = {}
    entrenched: list[Entrenched] = []
    memory: dict[Holder, FloorMemory] = {}
    live = review.live(remembered)
    vacated = remembered.keys() - live
    for holder in live:
        old, floors = remembered.get(holder, FloorMemory()), review.floors(holder)
        if not floors and not old.floors:
            continue
        # A scope that still holds the agent answers for its own floors.
        above = review.scopes_above(holder)
        settled = {floor for path in above for floor in remembered.get(("scope", path), FloorMemory()).floors}
        asked = [floor for floor in old.floors if floor not in settled]
        asked += review.handed_over(holder, old)
        kept_by_types: list[Floor] = []
        for found in review.unimplied(holder, old, asked, floors) if len(refusals) < MAX_REFUSALS else ():
            if isinstance(found, Floor):
                kept_by_types.append(found)
                continue
            refusals.append(found)
            if len(refusals) == MAX_REFUSALS:
                break
        # Only a scope remembers all that changes its floors' facts, so it answers once more as its agents leave.
        left = sorted(vacated.intersection((floor.holder_kind, floor.holder) for floor in old.floors))
        for each in (holder, *left):
            for what, change in review.model_changes(each, remembered.get(each, old)):
                changes.setdefault(what, change)
        entrenched += [Entrenched(holder, floor) for floor in review.first_time(holder, old, floors)]
        if (new := review.model.memory(holder, [*floors, *kept_by_types], old)) != old:
            memory[holder] = new
    return Entrenchment(tuple(refusals), tuple(changes.values()), tuple(entrenched), memory)


class _Review:
    def __init__(self, program: Program, evaluate: Evaluate) -> None:
        self._program, self._evaluate = program, evaluate
        self.model = FactModel(program)

    def live(self, remembered: Iterable[Holder]) -> list[Holder]:
        """Scopes come first, from the root down. A scope that is no longer declared lives while anything is in it."""
        program = self._program
        holders = {("agent", name) for name in program.agents} | {("coalition", name) for name in program.coalitions}
        paths = {*program.scopes, *(agent.scope for agent in program.agents.values())}
        occupied = {("scope", path) for deepest in paths for path in lineage(deepest)}
        holders |= {("scope", path) for path in program.scopes} | occupied.intersection(remembered)
        return sorted(holders, key=lambda holder: (holder[0] != "scope", holder))

    def scopes_above(self, holder: Holder) -> list[str]:
        kind, name = holder
        if kind == "coalition":
            return []
        return lineage(name)[:-1] if kind == "scope" else lineage(self._program.agents[name].scope)

    def floors(self, holder: Holder) -> list[Floor]:
        kind, name = holder
        program = self._program
        if kind == "coalition":
            return _floors(program.coalitions[name].clauses, holder)
        scopes = scopes_along(program, name if kind == "scope" else program.agents[name].scope)
        floors = [floor for scope in scopes for floor in _floors(scope.clauses, ("scope", scope.path))]
        if kind == "agent":
            floors += _floors(program.agents[name].clauses, holder)
            for _, behavior in sorted(program.agents[name].behaviors.items()):
                floors += _floors(behavior.clauses, holder, behavior.name)
        return floors

    def handed_over(self, holder: Holder, old: FloorMemory) -> list[Floor]:
        """A behavior's floors, owed by each other behavior that has taken over one of its events."""
        now = self.model.triggers(holder[1]) if old.triggers else {}
        return [
            replace(floor, behavior=taker)
            for floor in old.floors
            if floor.behavior
            for taker, events in now.items()
            if taker != floor.behavior
            and set(old.triggers.get(floor.behavior, ())).difference(now.get(floor.behavior, ())).intersection(events)
        ]

    def unimplied(
        self, holder: Holder, old: FloorMemory, asked: Sequence[Floor], floors: Sequence[Floor]
    ) -> Iterator[Refusal | Floor]:
        """A floor that only the declared `args:` keep comes back, to stay remembered in case those are changed."""
        for floor, premises in self._changed(holder, asked, floors, old):
            if (answer := _counterexample(premises, floor.clause)) is None:
                continue
            if (types := self._types(holder)) and ex.facts_in(floor.clause.condition) <= self._program.facts.keys():
                if (typed := _counterexample(replace(premises, types=types), floor.clause)) is None:
                    yield floor
                    continue
                answer = typed if isinstance(typed, Witness) else answer
            where = " ".join(holder) + (f", behavior {floor.behavior}" if floor.behavior else "")
            if (floor.holder_kind, floor.holder) != holder:
                where += f", from scope {floor.holder}"
            span = self._place(holder, [each for each in floors if each not in old.floors], floor)
            if isinstance(answer, Undecided):
                message = f"it cannot be decided whether `{floor.text}` ({where}) is still kept: {answer}"
                yield Refusal(holder, floor, None, message, span)
            else:
                message = f"`{floor.text}` ({where}) would be weakened. It forbids what the new floors allow: {answer}"
                yield Refusal(holder, floor, answer, message, span)

    def first_time(self, holder: Holder, old: FloorMemory, floors: Sequence[Floor]) -> list[Floor]:
        own = [floor for floor in floors if (floor.holder_kind, floor.holder) == holder]
        changed = self._changed(holder, own, old.floors, old)
        return [floor for floor, before in changed if not all(map(before.plainly_implies, demands([floor.clause])))]

    def model_changes(self, holder: Holder, old: FloorMemory) -> Iterator[tuple[str, ModelChange]]:
        for leaning, (what, span) in self.model.changes(holder, old):
            floor = next(floor for floor in old.floors if leaning in leanings([floor.clause.condition]))
            message = f"{what}, which changes what `{floor.text}` ({floor.holder_kind} {floor.holder}) guards"
            yield what, ModelChange(holder, message, span)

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
        doubtful = self._unknown_at_start.union(name for name, fact in old.facts.items() if fact.initially is None)
        private = self._private.union(name for name, fact in old.facts.items() if fact.knowers is not None)
        tools = sorted(capabilities_of(self._program, holder[1]))[:_TOOLS_FOR_EXAMPLES] if holder[0] == "agent" else []
        return Premises(demands(clauses), doubtful, private, self._evaluate, tools)

    def _types(self, holder: Holder) -> dict[str, Mapping[str, str]]:
        """The argument types that the gate holds all of the holder's calls to."""
        (kind, name), program = holder, self._program
        if kind == "agent":
            return {tool: each.args for tool, each in capabilities_of(self._program, name).items() if each.args}
        if kind == "coalition":
            return {}
        types = {tool: each.args for scope in scopes_along(program, name) for tool, each in scope.capabilities.items()}
        for agent in program.agents.values():
            if name in lineage(agent.scope):
                held = capabilities_of(self._program, agent.name)
                types = {tool: args for tool, args in types.items() if held[tool].args == args}
        return {tool: args for tool, args in types.items() if args}

    @cached_property
    def _unknown_at_start(self) -> frozenset[str]:
        return frozenset(name for name, fact in self._program.facts.items() if fact.initially is None)

    @cached_property
    def _private(self) -> frozenset[str]:
        return frozenset(name for name, fact in self._program.facts.items() if fact.known_to is not None)

    def _place(self, holder: Holder, edited: Sequence[Floor], lost: Floor) -> Span | None:
        """The edited floor that reads the same things as the lost one, or else the holder's declaration."""
        read = {subject for demand in demands([lost.clause]) for subject in demand.subjects}
        for floor in edited:
            if any(demand.subjects & read for demand in demands([floor.clause])):
                return floor.clause.span
        span: Span | None = getattr(getattr(self._program, f"{holder[0]}s").get(holder[1]), "span", None)
        return span


def _counterexample(premises: Premises, clause: Clause) -> Witness | Undecided | None:
    try:
        return next(filter(None, map(premises.counterexample, demands([clause]))), None)
    except Undecided as limit:
        return limit


def _floors(clauses: Iterable[Clause], holder: Holder, behavior: str | None = None) -> list[Floor]:
    floors = (clause for clause in clauses if clause.kind == "floor")
    return [Floor(clause=clause, holder_kind=holder[0], holder=holder[1], behavior=behavior) for clause in floors]
