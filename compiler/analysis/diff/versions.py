"""One of the two revisions of an agent that are being compared, and the questions that are put to both."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import EMIT_EVENT, Capability, Clause, Deliberate
from cc2.compiler.semantics.formulas import watches_every_state
from cc2.compiler.semantics.invariants import needs_monitor
from cc2.compiler.semantics.polarity import signed_reads
from cc2.compiler.semantics.verdict_plan import Rule, VerdictPlan, step_expressions

from ..conjuncts import subjects, tools_named
from ..witnesses import WitnessStep


class PeerCall(NamedTuple):
    """A call that another agent makes on the same thread."""

    actor: str
    tool: str


@dataclass(frozen=True, slots=True, kw_only=True)
class PeerStep(WitnessStep):
    """The step of a witness in which `actor` makes a call."""

    actor: str

    @property
    def call(self) -> str:
        return f"{WitnessStep(tool=self.tool, arguments=self.arguments).call} by {self.actor}"


@dataclass(frozen=True, eq=False)
class AgentVersion:
    """`view` holds the visible tools, and is None when all are. `coalition` is set for a member in its run.

    `peers` says what other agents' calls do in this revision, for those calls that the two sides declare differently.
    """

    plan: VerdictPlan
    view: frozenset[str] | None = None
    coalition: str | None = None
    peers: Mapping[PeerCall, Capability] = field(default_factory=dict)

    def sees(self, tool: str) -> bool:
        return tool == EMIT_EVENT or ((self.view is None or tool in self.view) and self.plan.may_call(tool))

    def capability(self, tool: str) -> Capability:
        return self.plan.capabilities.get(tool) or Capability(name=tool)

    def effect_of(self, call: str | PeerCall) -> Capability:
        return self.peers[call] if isinstance(call, PeerCall) else self.capability(call)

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

    def counts_other_members(self, rule: Rule) -> bool:
        """In a coalition's run some rules take in every member's calls. Whether this one does, and it matters."""
        clause = rule.clause
        if self.coalition is None or not rule.sees_every_member or watches_every_state(clause):
            return False
        return (clause.kind in ("floor", "shield") and needs_monitor(clause)) or any(
            isinstance(part, ex.Calls | ex.Total | ex.Spent) for part in ex.walk(clause.condition)
        )

    def could_break(self, rules: Iterable[Rule]) -> set[str]:
        """The tools that can move a fact against one of the rules."""
        leans = [each for each in signed_reads(rule.clause.condition for rule in rules) if each.reading == "fact"]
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
    def clauses(self) -> tuple[Clause, ...]:
        """Those that can stop a call, in any behavior or in none."""
        return tuple(dict.fromkeys(rule.clause for name in (None, *self.plan.behaviors) for rule in self.rules(name)))

    @cached_property
    def reads(self) -> frozenset[object]:
        """The subjects of every condition, and of the arguments of every step."""
        steps = (step for behavior in self.plan.behaviors.values() for step in behavior.steps)
        return frozenset().union(*map(subjects, (*self.expressions(), *step_expressions(steps))))

    @cached_property
    def tools(self) -> frozenset[str]:
        named = (*(clause.on or () for clause in self.clauses), *map(tools_named, self.expressions()))
        return frozenset(self.plan.capabilities).union(self.view or (), self.plan.tools or (), *named)


@dataclass(frozen=True, slots=True)
class DecisionPoint:
    """A call of `tool`; or else the `deliberate` steps at place `pause`; or else the end of the run."""

    behavior: str | None
    tool: str | None = None
    pause: int | None = None

    @property
    def ends(self) -> bool:
        return self.tool is None and self.pause is None

    def pauses(self, side: AgentVersion) -> list[Deliberate]:
        return [] if self.pause is None else side.pauses(self.behavior or "").get(self.pause, [])
