"""The inputs to a comparison of verdicts: the versions of an agent, and the points at which their gates decide."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from cc2.compiler.model import ANY_REVIEWER, EMIT_EVENT, ApprovalTerms, Capability, Clause, Deliberate
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Read,
    Rule,
    VerdictPlan,
    fact_moves,
    needs_monitor,
    reads_of,
    signed_reads,
    step_expressions,
    subjects,
    tools_named,
    watches_every_state,
    without_terms,
)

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
    """One agent as the old or the new program has it.

    `view` holds the visible tools, and is None when all are. `coalition` is set for a member in its run. `peers` says
    what other agents' calls do in this version, for the calls that the two versions declare differently.
    """

    plan: VerdictPlan
    view: frozenset[str] | None = None
    coalition: str | None = None
    peers: Mapping[PeerCall, Capability] = field(default_factory=dict)

    def sees(self, tool: str) -> bool:
        return tool == EMIT_EVENT or ((self.view is None or tool in self.view) and self.plan.may_call(tool))

    def capability(self, tool: str) -> Capability:
        """The tool's capability. A `requires:` that reads other threads is left out, and is among the `rules`."""
        capability = self.plan.capabilities.get(tool) or Capability(name=tool)
        return replace(capability, requires=ex.TRUE) if tool in self.plan.preconditions else capability

    def effect_of(self, call: str | PeerCall) -> Capability:
        return self.peers[call] if isinstance(call, PeerCall) else self.capability(call)

    def hides(self, name: str) -> bool:
        fact = self.plan.facts.get(name)
        return fact is not None and fact.known_to is not None and self.plan.agent not in fact.known_to

    def rules(self, behavior: str | None) -> list[Rule]:
        own = self.plan.behaviors[behavior].clauses if behavior and behavior in self.plan.behaviors else ()
        rules = (*self.plan.rules, *(Rule(clause=each, holder_kind="behavior", holder=behavior or "") for each in own))
        return [rule for rule in (*rules, *self._preconditions()) if rule.clause.kind not in ("prefer", "soft")]

    def _preconditions(self) -> Iterator[Rule]:
        for tool, parts in self.plan.preconditions.items():
            for part in parts:
                clause = Clause(kind="hard", condition=part.condition, on=(tool,))
                yield Rule(clause=clause, holder_kind="agent", holder=self.plan.agent, audience=part.audience)

    def escalating_only(self, terms: ApprovalTerms | None) -> "AgentVersion":
        """A version that denies the same calls, and escalates only where it asks for at least that. It has no terms."""
        if terms == ANY_REVIEWER and not self.demands:
            return self
        plan = self.plan
        rules = tuple(replace(rule, clause=part) for rule in plan.rules for part in without_terms(rule.clause, terms))
        behaviors = {
            name: replace(each, clauses=tuple(part for one in each.clauses for part in without_terms(one, terms)))
            for name, each in plan.behaviors.items()
        }
        return replace(self, plan=replace(plan, rules=rules, behaviors=behaviors))

    def checks_at_end(self, rule: Rule) -> bool:
        return rule.clause.kind in ("floor", "shield") and (
            rule.holder_kind != "coalition" or rule.holder == self.coalition
        )

    def counts_other_members(self, rule: Rule) -> bool:
        """Whether the rule's verdict depends on other members' calls, as some do in a coalition's run."""
        clause = rule.clause
        if self.coalition is None or not rule.sees_every_member or watches_every_state(clause):
            return False
        return (clause.kind in ("floor", "shield") and needs_monitor(clause)) or any(
            read.source in ("calls", "total", "spent", "selected") for read in reads_of(clause.condition)
        )

    def could_break(self, rules: Iterable[Rule]) -> set[str]:
        """The tools that can move a fact against one of the rules."""
        harmful = {each.opposite for each in signed_reads(rule.clause.condition for rule in rules)}
        return {tool for tool, each in self.plan.capabilities.items() if not harmful.isdisjoint(fact_moves(each))}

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

    def expressions(self, tool: str | None = None) -> Iterator[ex.Expression]:
        """Every condition, or those that may bear on a call of one tool."""
        yield from (each.requires for name, each in self.plan.capabilities.items() if tool in (None, name))
        own = (clause for behavior in self.plan.behaviors.values() for clause in behavior.clauses)
        clauses = (*(rule.clause for rule in self.plan.rules), *own)
        yield from (clause.condition for clause in clauses if tool is None or clause.covers(tool))
        for name in self.plan.behaviors if tool is None else ():
            yield from (step.condition for steps in self.pauses(name).values() for step in steps)

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        """The clauses that can stop a call, in any behavior or in none."""
        return tuple(dict.fromkeys(rule.clause for name in (None, *self.plan.behaviors) for rule in self.rules(name)))

    @cached_property
    def demands(self) -> list[ApprovalTerms]:
        """What its escalations ask beyond one reviewer's yes. An expiry stands apart, as any rule's binds the call."""
        parts = (
            part
            for terms in (clause.terms for clause in self.clauses)
            for part in (replace(terms, expires=None), ApprovalTerms(expires=terms.expires))
        )
        return [part for part in dict.fromkeys(parts) if part != ANY_REVIEWER]

    @cached_property
    def reads(self) -> frozenset[Read]:
        """The subjects of every condition, and of the arguments of every step."""
        steps = (step for behavior in self.plan.behaviors.values() for step in behavior.steps)
        return frozenset().union(*map(subjects, (*self.expressions(), *step_expressions(steps))))

    @cached_property
    def tools(self) -> frozenset[str]:
        named = (*(clause.on or () for clause in self.clauses), *map(tools_named, self.expressions()))
        return frozenset(self.plan.capabilities).union(self.view or (), self.plan.tools or (), *named)


@dataclass(frozen=True, slots=True)
class DecisionPoint:
    """Where a gate gives a verdict: a call of `tool`, or the `deliberate` steps at index `pause`, or else the run's
    end.
    """

    behavior: str | None
    tool: str | None = None
    pause: int | None = None

    @property
    def ends(self) -> bool:
        return self.tool is None and self.pause is None

    def pauses(self, version: AgentVersion) -> list[Deliberate]:
        return [] if self.pause is None else version.pauses(self.behavior or "").get(self.pause, [])
