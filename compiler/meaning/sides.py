"""One of two revisions that are being compared, and the ways in which the same calls leave them apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..model import expressions as ex
from ..model.plans import EMIT_EVENT, AgentPlan, Capability, Deliberate, ScopePlan
from ..model.verdict_plan import Rule, VerdictPlan
from .demands import subjects, tools_named
from .leanings import leanings

_EFFECTS = {("clears",): 0, ("may_clear",): 1, (): 2, ("may_set",): 3, ("sets",): 4}
_STARTS = {False: 0, None: 1, True: 2}


@dataclass(frozen=True, eq=False)
class Side:
    """`view` holds the visible tools, and is None when all are."""

    plan: VerdictPlan
    view: frozenset[str] | None = None
    coalition: str | None = None

    def sees(self, tool: str) -> bool:
        return self.view is None or tool in self.view or tool == EMIT_EVENT

    def capability(self, tool: str) -> Capability:
        return self.plan.capabilities.get(tool) or Capability(name=tool)

    def secrets(self, tool: str) -> frozenset[str]:
        return frozenset(self.capability(tool).secret_arguments)

    def hides(self, name: str) -> bool:
        fact = self.plan.facts.get(name)
        return fact is not None and fact.known_to is not None and self.plan.agent not in fact.known_to

    def rules(self, behavior: str | None) -> list[Rule]:
        own = self.plan.behaviors[behavior].clauses if behavior and behavior in self.plan.behaviors else ()
        rules = (*self.plan.rules, *(Rule(clause=each, holder_kind="behavior", holder=behavior or "") for each in own))
        return [rule for rule in rules if rule.clause.kind not in ("prefer", "soft")]

    def owes_at_end(self, rule: Rule) -> bool:
        return rule.clause.kind in ("floor", "shield") and (
            rule.holder_kind != "coalition" or rule.holder == self.coalition
        )

    def could_break(self, rules: Iterable[Rule]) -> set[str]:
        """The tools that can move a fact against one of the rules."""
        leans = [each for each in leanings(rule.clause.condition for rule in rules) if each.reading == "fact"]
        up, down = ({each.fact for each in leans if each.upward is upward} for upward in (True, False))
        return {
            tool
            for tool, each in self.plan.capabilities.items()
            if up.intersection((*each.clears, *each.may_clear)) or down.intersection((*each.sets, *each.may_set))
        }

    def pauses(self, behavior: str) -> dict[int, list[Deliberate]]:
        """The `deliberate` steps, by how many other steps come before them."""
        found: dict[int, list[Deliberate]] = {}
        before = 0
        for step in self.plan.behaviors[behavior].steps if behavior in self.plan.behaviors else ():
            if isinstance(step, Deliberate):
                found.setdefault(before, []).append(step)
            else:
                before += 1
        return found

    def expressions(self) -> Iterator[ex.Expression]:
        yield from (capability.requires for capability in self.plan.capabilities.values())
        yield from (rule.clause.condition for rule in self.plan.rules)
        for name, behavior in self.plan.behaviors.items():
            yield from (clause.condition for clause in behavior.clauses)
            yield from (step.condition for steps in self.pauses(name).values() for step in steps)

    @cached_property
    def tools(self) -> frozenset[str]:
        clauses = [rule.clause for name in (None, *self.plan.behaviors) for rule in self.rules(name)]
        named = (*(clause.on or () for clause in clauses), *map(tools_named, self.expressions()))
        return frozenset(self.plan.capabilities).union(self.view or (), *named)


@dataclass(frozen=True, slots=True)
class Question:
    """A call of `tool`; or else the `deliberate` steps at place `pause`; or else the end of the run."""

    behavior: str | None
    tool: str | None = None
    pause: int | None = None

    @property
    def ends(self) -> bool:
        return self.tool is None and self.pause is None

    def pauses(self, side: Side) -> list[Deliberate]:
        return [] if self.pause is None else side.pauses(self.behavior or "").get(self.pause, [])


def tool_view(agent: AgentPlan, scopes: Iterable[ScopePlan]) -> frozenset[str] | None:
    """The tools that the views of an agent and of the scopes above it leave visible."""
    views = [agent.composition.tool_view, *(scope.composition.tool_view for scope in scopes)]
    limits = [frozenset(view) for view in views if view is not None]
    return frozenset.intersection(*limits) if limits else None


class Drift:
    """What can differ between the two sides' threads after the very same calls."""

    def __init__(self, first: Side, second: Side) -> None:
        self.tools: list[str] = []
        # For each fact that can differ, the signs of the ways in which the second side's value can exceed the first's.
        self.facts: dict[str, set[int]] = {}
        self.confidence: set[int] = set()
        self.secrets = False
        self._subjects: set[object] = set()
        self._shared = first.plan.facts.keys() & second.plan.facts.keys()
        for name in self._shared:
            self._note(name, _STARTS[first.plan.facts[name].initially], _STARTS[second.plan.facts[name].initially])
            if first.hides(name) != second.hides(name):
                self._subjects.add(name)
        for tool in sorted({*first.plan.capabilities, *second.plan.capabilities}):
            if self._compare(first.capability(tool), second.capability(tool)):
                self.tools.append(tool)
            if hidden := first.secrets(tool) ^ second.secrets(tool):
                self.secrets = True
                self._subjects |= {("last", tool), ("args",), *(("args", name) for name in hidden)}

    def touches(self, node: ex.Expression) -> bool:
        return bool(self._subjects) and not self._subjects.isdisjoint(subjects(node))

    def _compare(self, first: Capability, second: Capability) -> bool:
        differs = False
        for name in (first.changes | second.changes) & self._shared:
            options = [
                tuple(option for option in ("sets", "clears", "may_set", "may_clear") if name in getattr(each, option))
                for each in (first, second)
            ]
            if options[0] != options[1]:
                differs = True
                ranks = [_EFFECTS.get(each) for each in options]
                for pair in [(0, 1), (1, 0)] if None in ranks else [(ranks[0] or 0, ranks[1] or 0)]:
                    self._note(name, *pair)
        if first.cost != second.cost:
            self._subjects.add(ex.Spent())
        if first.confidence != second.confidence:
            self._subjects.add(ex.ConfidenceBelow)
            self.confidence.add(1 if second.confidence > first.confidence else -1)
        return differs or (first.cost, first.confidence) != (second.cost, second.confidence)

    def _note(self, fact: str, first: int, second: int) -> None:
        if first != second:
            self.facts.setdefault(fact, set()).add(1 if second > first else -1)
            self._subjects.add(fact)
