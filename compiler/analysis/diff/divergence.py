"""How the same calls can leave a thread in different states under two revisions."""

from collections.abc import Iterator

from cc2.arith.resource import exact
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Clause
from cc2.compiler.semantics.invariants import needs_monitor

from ..conjuncts import subjects
from .versions import AgentVersion, PeerCall

_EFFECTS = {("clears",): 0, ("may_clear",): 1, (): 2, ("may_set",): 3, ("sets",): 4}
_STARTS = {False: 0, None: 1, True: 2}


def redeclared_tools(first: AgentVersion, second: AgentVersion) -> Iterator[str]:
    """The tools whose calls can be on a thread under both sides, and leave something else behind under each."""
    for tool in sorted({*first.plan.capabilities, *second.plan.capabilities}):
        # A declared tool that the agent cannot call can still be observed as its move against a coalition.
        possible = all(side.sees(tool) for side in (first, second)) or all(
            tool in side.plan.capabilities for side in (first, second)
        )
        if possible and state_effects(first.capability(tool)) != state_effects(second.capability(tool)):
            yield tool


def state_effects(capability: Capability) -> tuple[object, ...]:
    """All that a call of the capability writes to the thread."""
    facts = (capability.sets, capability.clears, capability.may_set, capability.may_clear)
    figures = ex.Number(capability.cost), ex.Number(capability.confidence)
    return capability.name, facts, figures, frozenset(capability.secret_arguments)


def observes_change(side: AgentVersion, old: Capability, new: Capability) -> bool:
    """Whether the side reads anything that another agent's call does differently under the two capabilities."""
    if any(name in side.reads and _options(old, name) != _options(new, name) for name in old.changes | new.changes):
        return True
    budgeted = any(clause.cost is not None and clause.covers(old.name) for clause in side.clauses)
    if _rise(old.cost, new.cost) and (budgeted or ex.Spent() in side.reads):
        return True
    # Confidence and arguments belong to one run or one call. Only a monitor or a look back carries them further.
    monitors = any(clause.kind in ("floor", "shield") and needs_monitor(clause) for clause in side.clauses)
    if _rise(old.confidence, new.confidence) and ex.ConfidenceBelow in side.reads and (side.coalition or monitors):
        return True
    hidden = {*old.secret_arguments} ^ {*new.secret_arguments}
    if hidden and ("last", old.name) in side.reads:
        return True
    totalled = {part.argument for part in side.reads if isinstance(part, ex.Total) and part.tool == old.name}
    return any(
        name in totalled or (monitors and not side.reads.isdisjoint({("args",), ("args", name)})) for name in hidden
    )


class StateDivergence:
    """What can differ between the two sides' threads after the very same calls, by the agent or by its peers."""

    def __init__(self, first: AgentVersion, second: AgentVersion) -> None:
        self.calls: list[str | PeerCall] = [*redeclared_tools(first, second), *first.peers]
        # For each fact that can differ, the signs of the ways in which the second side's value can exceed the first's.
        self.facts: dict[str, set[int]] = {}
        self.confidence: set[int] = set()
        self.secrets = False
        self._cheaper: set[str] = set()
        self._subjects: set[object] = set()
        self._shared = first.plan.facts.keys() & second.plan.facts.keys()
        for name in self._shared:
            self._note(name, _STARTS[first.plan.facts[name].initially], _STARTS[second.plan.facts[name].initially])
            if first.hides(name) != second.hides(name):
                self._subjects.add(name)
        for call in self.calls:
            self._compare(first.effect_of(call), second.effect_of(call))

    def touches(self, node: ex.Expression) -> bool:
        return bool(self._subjects) and not self._subjects.isdisjoint(subjects(node))

    def may_ease(self, clause: Clause) -> bool:
        """Whether a clause that both sides have could stop a call under the first side alone."""
        if clause.cost is None:
            return self.touches(clause.condition)
        return any(map(clause.covers, self._cheaper))

    def _compare(self, first: Capability, second: Capability) -> None:
        for name in (first.changes | second.changes) & self._shared:
            options = [_options(each, name) for each in (first, second)]
            if options[0] != options[1]:
                ranks = [_EFFECTS.get(each) for each in options]
                for pair in [(0, 1), (1, 0)] if None in ranks else [(ranks[0] or 0, ranks[1] or 0)]:
                    self._note(name, *pair)
        if rise := _rise(first.cost, second.cost):
            self._subjects.add(ex.Spent())
            if rise < 0:
                self._cheaper.add(first.name)
        if rise := _rise(first.confidence, second.confidence):
            self._subjects.add(ex.ConfidenceBelow)
            self.confidence.add(rise)
        if hidden := {*first.secret_arguments} ^ {*second.secret_arguments}:
            self.secrets = True
            self._subjects |= {("last", first.name), ("args",), *(("args", name) for name in hidden)}

    def _note(self, fact: str, first: int, second: int) -> None:
        if first != second:
            self.facts.setdefault(fact, set()).add(1 if second > first else -1)
            self._subjects.add(fact)


def _options(capability: Capability, fact: str) -> tuple[str, ...]:
    return tuple(each for each in ("sets", "clears", "may_set", "may_clear") if fact in getattr(capability, each))


def _rise(first: float, second: float) -> int:
    return (exact(second) > exact(first)) - (exact(second) < exact(first))
