"""One half of a comparison: is there anything on which the first side is harsher than the second?"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeAlias

from cc2.compiler.analysis.conjuncts import Conjunct, conjuncts_of, other_tool, tools_named
from cc2.compiler.analysis.implication import Premises
from cc2.compiler.analysis.limits import MAX_EXAMPLES_TRIED, Undecided
from cc2.compiler.analysis.normal_form import entails_syntactically, normal_form
from cc2.compiler.analysis.witnesses import Evaluate, Witness
from cc2.compiler.model import codec
from cc2.compiler.model.plans import EMIT_EVENT, Capability
from cc2.compiler.semantics.formulas import watches_every_state
from cc2.compiler.semantics.invariants import invariant_of, needs_monitor
from cc2.compiler.semantics.verdict_plan import Rule

from ..divergence import StateDivergence
from ..versions import AgentVersion, DecisionPoint, PeerCall

# The real gate's outcome for one side, after the steps of a witness.
GateOutcome: TypeAlias = Callable[[AgentVersion, DecisionPoint, Witness], str]
Script: TypeAlias = tuple[str | PeerCall | None, ...]

SEVERITIES = ("allow", "escalate", "deny")


@dataclass(frozen=True, slots=True)
class VerdictDifference:
    question: DecisionPoint
    witness: Witness
    harsh: str
    mild: str


class CounterexampleSearch:
    def __init__(self, first: AgentVersion, second: AgentVersion, *, judge: GateOutcome, evaluate: Evaluate) -> None:
        self._sides, self._judge, self._evaluate = (first, second), judge, evaluate
        self._drift = StateDivergence(first, second)
        self._tries = 0

    def search(self) -> VerdictDifference | None:
        """None proves that there is nothing. Raises `Undecided` when there is neither a proof nor an example."""
        doubts: list[str] = []
        for question, scripts in self._open_questions():
            try:
                if found := self._confirmed(question, scripts):
                    return found
                doubts.append(f"no proof and no example was found for {_about(question)}")
            except Undecided as limit:
                doubts.append(f"for {_about(question)}, {limit}")
        if doubts:
            raise Undecided(doubts[0])
        return None

    def unproved(self) -> list[DecisionPoint]:
        """The questions on which the first side could not be proved to be no harsher."""
        return [question for question, _ in self._open_questions()]

    def _open_questions(self) -> Iterator[tuple[DecisionPoint, list[Script]]]:
        """Each question that could not be settled by proof, with the runs that might show a difference."""
        first, second = self._sides
        named = first.tools | second.tools
        for behavior in (None, *sorted(name for name, each in first.plan.behaviors.items() if each.clauses)):
            harsh, mild = first.rules(behavior), second.rules(behavior)
            unmatched, timeless = self._unmatched(harsh, mild), _timeless(mild)
            loose = self._loose([rule for rule in unmatched if _monitored(rule)], mild, ends=False)
            for tool in filter(second.sees, _likeliest_first(first, named, unmatched)):
                question = DecisionPoint(behavior, tool)
                scripts = [script for demand, scripts in loose if demand.sees(tool) for script in scripts]
                left = [rule for rule in unmatched if not _monitored(rule) and rule.clause.covers(tool)]
                if scripts or not self._proved(question, left, timeless):
                    yield question, scripts
            if scripts := self._unmet_at_end(behavior):
                yield DecisionPoint(behavior), scripts
        for behavior in sorted(first.plan.behaviors.keys() & second.plan.behaviors.keys()):
            for place in first.pauses(behavior):
                if not self._proved(question := DecisionPoint(behavior, pause=place), (), ()):
                    yield question, []

    def _unmatched(self, harsh: Sequence[Rule], mild: Sequence[Rule]) -> list[Rule]:
        """The first side's rules, less those that the second has too and that read nothing that drifts."""
        first, second = self._sides
        kept = {_identity(second, rule) for rule in mild}
        return [rule for rule in harsh if _identity(first, rule) not in kept or self._drift.may_ease(rule.clause)]

    def _proved(self, question: DecisionPoint, harsh: Sequence[Rule], mild: Sequence[Rule]) -> bool:
        if self._plainly_no_harsher(question, harsh, mild):
            return True
        from .queries import could_be_stricter

        try:
            return not could_be_stricter(self._sides, self._drift, question, (harsh, mild))
        except Undecided:
            return False

    def _plainly_no_harsher(self, question: DecisionPoint, harsh: Sequence[Rule], mild: Sequence[Rule]) -> bool:
        first, second = self._sides
        if (tool := question.tool) is None:
            steps = question.pauses(first)
            return steps == question.pauses(second) and not any(self._drift.touches(each.condition) for each in steps)
        mine, theirs = first.capability(tool), second.capability(tool)
        if not first.sees(tool) or _limits(mine) != _limits(theirs) or self._drift.touches(mine.requires):
            return False
        return all(
            not self._drift.touches(rule.clause.condition)
            and any(
                _plainly_covers(other, rule) and first.counts_other_members(rule) == second.counts_other_members(other)
                for other in mild
                if other.clause.covers(tool)
            )
            for rule in harsh
        )

    def _unmet_at_end(self, behavior: str | None) -> list[Script]:
        harsh, mild = ([rule for rule in side.rules(behavior) if side.owes_at_end(rule)] for side in self._sides)
        scripts = []
        for kind, matching in (("floor", ("floor",)), ("shield", ("floor", "shield"))):
            owed = [rule for rule in self._unmatched(harsh, mild) if rule.clause.kind == kind and _monitored(rule)]
            held = [rule for rule in mild if rule.clause.kind in matching and _monitored(rule)]
            scripts += [script for _, found in self._loose(owed, held, ends=True) for script in found]
        return scripts

    def _loose(self, harsh: Sequence[Rule], mild: Sequence[Rule], *, ends: bool) -> list[tuple[Conjunct, list[Script]]]:
        """The demands of monitored rules that the second side's shields and floors are not proved to imply."""
        loose = []
        for shared, rules in groupby(sorted(harsh, key=self._counts_others), self._counts_others):
            # A rule that judges each call afresh forgets another agent's call that broke it, so it proves nothing here.
            premises = [
                rule
                for rule in filter(_monitored, mild)
                if self._counts_others(rule) == shared or watches_every_state(rule.clause)
            ]
            loose += self._not_implied(list(rules), premises, ends=ends)
        return loose

    def _counts_others(self, rule: Rule) -> bool:
        return self._sides[0].counts_other_members(rule)

    def _not_implied(
        self, harsh: Sequence[Rule], mild: Sequence[Rule], *, ends: bool
    ) -> list[tuple[Conjunct, list[Script]]]:
        watching = conjuncts_of(rule.clause for rule in mild)
        facts = {*self._sides[0].plan.facts, *self._sides[1].plan.facts}
        private = {name for name in facts if self._sides[0].hides(name)}
        premises = Premises(
            [each for each in watching if not self._drift.touches(each.condition)], facts, private, self._evaluate
        )
        loose = []
        for demand in conjuncts_of(rule.clause for rule in harsh):
            try:
                witness = premises.counterexample(demand, ends=ends)
            except Undecided:
                witness = Witness(())
            if witness is not None:
                loose.append((demand, _scripts(demand, witness)))
        return loose

    def _confirmed(self, question: DecisionPoint, scripts: Sequence[Script]) -> VerdictDifference | None:
        from .queries import find_witness

        for script in dict.fromkeys([(), *scripts, *((call,) for call in self._drift.calls)]):
            self._tries += 1
            if self._tries > MAX_EXAMPLES_TRIED:
                raise Undecided(f"{MAX_EXAMPLES_TRIED} kinds of run were tried")
            if witness := find_witness(self._sides, question, script):
                harsh, mild = (self._judge(side, question, witness) for side in self._sides)
                if SEVERITIES.index(harsh) > SEVERITIES.index(mild):
                    return VerdictDifference(question, witness, harsh, mild)
        return None


def _likeliest_first(side: AgentVersion, named: Collection[str], changed: Sequence[Rule]) -> list[str]:
    """The first example found is the one shown, and it reads best with a tool that the changed rules are about."""
    spoken_of = side.could_break(changed).union(*(tools_named(rule.clause.condition) for rule in changed))
    ranked = sorted(
        named,
        key=lambda tool: (tool not in spoken_of, tool not in side.plan.capabilities, -side.capability(tool).cost, tool),
    )
    return list(dict.fromkeys([*ranked, other_tool(named), EMIT_EVENT]))


def _identity(side: AgentVersion, rule: Rule) -> object:
    """Python takes some limits for equal that differ as the decimals which the gate reads, so they go in as text."""
    cost = repr(codec.meaning(rule.clause.cost))
    return rule.clause, cost, rule.holder_kind == "coalition", side.counts_other_members(rule)


def _monitored(rule: Rule) -> bool:
    return rule.clause.kind in ("floor", "shield") and needs_monitor(rule.clause)


def _timeless(rules: Sequence[Rule]) -> list[Rule]:
    """As much of the rules as needs no monitor. It denies no more than they do."""
    kept = [rule for rule in rules if not _monitored(rule)]
    for rule in filter(_monitored, rules):
        invariants = (demand.condition for demand in conjuncts_of([rule.clause]) if demand.invariant is not None)
        kept += [replace(rule, clause=replace(rule.clause, condition=condition)) for condition in invariants]
    return kept


def _limits(capability: Capability) -> object:
    return capability.requires, capability.times, capability.args


def _plainly_covers(mild: Rule, harsh: Rule) -> bool:
    """Whether a call that passes the one plainly passes the other."""
    kinds = {mild.clause.kind, harsh.clause.kind}
    if kinds not in ({"hard"}, {"escalate"}) and not kinds <= {"floor", "shield"}:
        return False
    conditions = (invariant_of(rule.clause.condition) or rule.clause.condition for rule in (mild, harsh))
    return entails_syntactically(*(normal_form(condition, kinds != {"escalate"}) for condition in conditions))


def _scripts(demand: Conjunct, witness: Witness) -> list[Script]:
    """The shapes of run that the witness suggests, with and without its last step."""
    tools = [moment.tool for moment in witness.moments[1:]]
    if demand.every_state:
        return [(None,) * len(tools[:-1]), (None,) * len(tools), (None,) * (len(tools) + 1)]
    shapes = [tuple(tools[:-1]), tuple(tools)]
    return [*shapes, *(tuple(step for tool in shape for step in (tool, None)) for shape in shapes)]


def _about(question: DecisionPoint) -> str:
    what = "the end of a run" if question.ends else question.tool or "a deliberate step"
    return what if question.behavior is None else f"{what} in behavior {question.behavior}"
