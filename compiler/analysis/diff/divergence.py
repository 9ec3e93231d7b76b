"""Over-approximates how a thread's state can differ between two versions after the very same calls.

If `refund` costs 5 in one version and 3 in the other, `spent()` diverges. A rule that reads it may then give different
verdicts though its text is unchanged. A rule that reads nothing that diverges needs no solver.
"""

from collections.abc import Iterator

from cc2.arith.resource import exact
from cc2.compiler.model import Capability, Clause
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Read, needs_monitor, subjects

from .versions import AgentVersion, PeerCall

_EFFECTS = {("clears",): 0, ("may_clear",): 1, (): 2, ("may_set",): 3, ("sets",): 4}
_STARTS = {False: 0, None: 1, True: 2}


def redeclared_tools(first: AgentVersion, second: AgentVersion) -> Iterator[str]:
    """The tools that can be called under both versions, and that change the thread differently under each."""
    for tool in sorted({*first.plan.capabilities, *second.plan.capabilities}):
        # A declared tool that the agent cannot call can still be observed as its move against a coalition.
        possible = all(version.sees(tool) for version in (first, second)) or all(
            tool in version.plan.capabilities for version in (first, second)
        )
        if possible and state_effects(first.capability(tool)) != state_effects(second.capability(tool)):
            yield tool


def state_effects(capability: Capability) -> tuple[object, ...]:
    """All that a call of the capability writes to the thread."""
    facts = (capability.sets, capability.clears, capability.may_set, capability.may_clear)
    quantities = ex.Number(capability.cost), ex.Number(capability.confidence)
    return capability.name, facts, quantities, frozenset(capability.secret_arguments)


def observes_change(version: AgentVersion, old: Capability, new: Capability) -> bool:
    """Whether the version reads anything that another agent's call does differently under the two capabilities."""
    if any(
        Read("fact", name) in version.reads and _options(old, name) != _options(new, name)
        for name in old.changes | new.changes
    ):
        return True
    budgeted = any(clause.cost is not None and clause.covers(old.name) for clause in version.clauses)
    if _sign_of_change(old.cost, new.cost) and (budgeted or Read("spent") in version.reads):
        return True
    # Confidence and arguments belong to one run or one call. Only a monitor or a look back carries them further.
    monitors = any(clause.kind in ("floor", "shield") and needs_monitor(clause) for clause in version.clauses)
    if (
        _sign_of_change(old.confidence, new.confidence)
        and Read("confidence") in version.reads
        and (version.coalition or monitors)
    ):
        return True
    hidden = {*old.secret_arguments} ^ {*new.secret_arguments}
    if hidden and not version.reads.isdisjoint({Read("last", old.name), Read("last", "")}):
        return True
    totalled = {read.path[0] for read in version.reads if read.source == "total" and read.name == old.name}
    return any(
        name in totalled or (monitors and not version.reads.isdisjoint({Read("args"), Read("args", path=(name,))}))
        for name in hidden
    )


class StateDivergence:
    """The facts, costs, confidences and arguments that can differ after the same calls by the agent or its peers."""

    def __init__(self, first: AgentVersion, second: AgentVersion) -> None:
        self.calls: list[str | PeerCall] = [*redeclared_tools(first, second), *first.peers]
        # For each fact that can differ, the possible signs of the second version's value minus the first's.
        self.facts: dict[str, set[int]] = {}
        self.confidence: set[int] = set()
        self.secrets = False
        self._cheaper: set[str] = set()
        self._diverging: set[Read] = set()
        self._shared = first.plan.facts.keys() & second.plan.facts.keys()
        for name in self._shared:
            self._record_fact(
                name, _STARTS[first.plan.facts[name].initially], _STARTS[second.plan.facts[name].initially]
            )
            if first.hides(name) != second.hides(name):
                self._diverging.add(Read("fact", name))
        for call in self.calls:
            self._compare(first.effect_of(call), second.effect_of(call))

    def touches(self, node: ex.Expression) -> bool:
        return bool(self._diverging) and not self._diverging.isdisjoint(subjects(node))

    def may_differ_on(self, clause: Clause) -> bool:
        """Whether a clause that both versions have could stop a call in the first one alone."""
        if clause.cost is None:
            return self.touches(clause.condition)
        return any(map(clause.covers, self._cheaper))

    def _compare(self, first: Capability, second: Capability) -> None:
        for name in (first.changes | second.changes) & self._shared:
            options = [_options(each, name) for each in (first, second)]
            if options[0] != options[1]:
                ranks = [_EFFECTS.get(each) for each in options]
                for pair in [(0, 1), (1, 0)] if None in ranks else [(ranks[0] or 0, ranks[1] or 0)]:
                    self._record_fact(name, *pair)
        if sign := _sign_of_change(first.cost, second.cost):
            self._diverging.add(Read("spent"))
            if sign < 0:
                self._cheaper.add(first.name)
        if sign := _sign_of_change(first.confidence, second.confidence):
            self._diverging.add(Read("confidence"))
            self.confidence.add(sign)
        if hidden := {*first.secret_arguments} ^ {*second.secret_arguments}:
            self.secrets = True
            self._diverging |= {
                Read("last", first.name),
                # A selection of any tool.
                Read("last", ""),
                Read("args"),
                *(Read("args", path=(name,)) for name in hidden),
            }

    def _record_fact(self, fact: str, first: int, second: int) -> None:
        if first != second:
            self.facts.setdefault(fact, set()).add(1 if second > first else -1)
            self._diverging.add(Read("fact", fact))


def _options(capability: Capability, fact: str) -> tuple[str, ...]:
    return tuple(each for each in ("sets", "clears", "may_set", "may_clear") if fact in getattr(capability, each))


def _sign_of_change(first: float, second: float) -> int:
    return (exact(second) > exact(first)) - (exact(second) < exact(first))
