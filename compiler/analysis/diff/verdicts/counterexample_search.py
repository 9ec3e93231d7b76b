"""One direction of a comparison: finds a run on which the first version's verdict is stricter than the second's.

Input: two `AgentVersion`s. Output: a difference that both real gates have confirmed, or None, which proves that there
is none, or `Undecided`. At each decision point it goes on to the next step only if the last one settles nothing:

    1. Drop the rules that both versions have and that read nothing that diverges.
    2. Try syntactic entailment, and for rules with monitors, implication.
    3. Ask z3 whether the first version can be stricter in any state at all. "No" is a proof.
    4. Ask z3 for a concrete run of a few likely shapes, called scripts, and replay it through both gates.
    5. Do so again without the rules that both versions have, and name those that the run would have to pass too.

With `args.n <= 100` first and `args.n <= 500` second, steps 1 to 3 fail, and the empty script gives a call with `n:
101`.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeAlias

from cc2.compiler.analysis.bounds import bounds_for
from cc2.compiler.analysis.conjuncts import Conjunct, conjuncts_of, other_tool
from cc2.compiler.analysis.implication import Premises
from cc2.compiler.analysis.limits import MAX_EXAMPLES_TRIED, Undecided
from cc2.compiler.analysis.normal_form import entails_syntactically, normal_form
from cc2.compiler.analysis.witnesses import Witness
from cc2.compiler.model import EMIT_EVENT, Capability, Clause, codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Rule, invariant_of, needs_monitor, tools_named, watches_every_state

from ..divergence import StateDivergence
from ..versions import AgentVersion, DecisionPoint, PeerCall
from .unchanged import only, without_shared

# The real gate's outcome for one version, after the steps of a witness.
GateOutcome: TypeAlias = Callable[[AgentVersion, DecisionPoint, Witness], str]
Script: TypeAlias = tuple[str | PeerCall | None, ...]

SEVERITIES = ("allow", "escalate", "deny")


@dataclass(frozen=True, slots=True)
class VerdictDifference:
    """A confirmed run, with the outcome of the stricter and of the more lenient gate."""

    point: DecisionPoint
    witness: Witness
    strict: str
    lenient: str
    # The unchanged rules that the run does not pass, and that were set aside.
    provided: tuple[Clause, ...] = ()


class CounterexampleSearch:
    """The search for one ordered pair of versions."""

    def __init__(self, first: AgentVersion, second: AgentVersion, *, judge: GateOutcome) -> None:
        self._versions, self._judge = (first, second), judge
        self._divergence = StateDivergence(first, second)
        self._tries = 0

    def search(self) -> VerdictDifference | None:
        """A difference, or None if it is proved that there is none. Otherwise it raises `Undecided`."""
        unresolved: list[str] = []
        for point, scripts in self._unproved_points():
            try:
                if found := self._example(point, scripts):
                    return found
                unresolved.append(f"no proof and no example was found for {_describe(point)}")
            except Undecided as limit:
                unresolved.append(f"for {_describe(point)}, {limit}")
        if unresolved:
            raise Undecided(unresolved[0])
        return None

    def unproved(self) -> list[DecisionPoint]:
        """The decision points at which the first version may be stricter."""
        return [point for point, _ in self._unproved_points()]

    def _unproved_points(self) -> Iterator[tuple[DecisionPoint, list[Script]]]:
        """Each decision point that no proof settles, with scripts that might show a difference there."""
        first, second = self._versions
        named = first.tools | second.tools
        for behavior in (None, *sorted(name for name, each in first.plan.behaviors.items() if each.clauses)):
            strict, lenient = first.rules(behavior), second.rules(behavior)
            unmatched, stateless = self._unmatched(strict, lenient), _stateless(lenient)
            unimplied = self._unimplied_conjuncts([rule for rule in unmatched if _monitored(rule)], lenient, ends=False)
            for tool in filter(second.sees, _likeliest_first(first, named, unmatched)):
                point = DecisionPoint(behavior, tool)
                scripts = [script for conjunct, scripts in unimplied if conjunct.sees(tool) for script in scripts]
                left = [rule for rule in unmatched if not _monitored(rule) and rule.clause.covers(tool)]
                if scripts or not self._proved(point, left, stateless):
                    yield point, scripts
            if scripts := self._unmet_at_end(behavior):
                yield DecisionPoint(behavior), scripts
        for behavior in sorted(first.plan.behaviors.keys() & second.plan.behaviors.keys()):
            for place in first.pauses(behavior):
                if not self._proved(point := DecisionPoint(behavior, pause=place), (), ()):
                    yield point, []

    def _unmatched(self, strict: Sequence[Rule], lenient: Sequence[Rule]) -> list[Rule]:
        """The first version's rules, except those that the second has too and that read nothing that diverges."""
        first, second = self._versions
        kept = {_identity(second, rule) for rule in lenient}
        return [
            rule for rule in strict if _identity(first, rule) not in kept or self._divergence.may_differ_on(rule.clause)
        ]

    def _proved(self, point: DecisionPoint, strict: Sequence[Rule], lenient: Sequence[Rule]) -> bool:
        if self._syntactically_no_stricter(point, strict, lenient):
            return True
        from .queries import could_be_stricter

        # The rules that both versions have may be needed for the proof, or may only exhaust the solver.
        shared = {_identity(self._versions[0], rule) for rule in self._versions[0].rules(point.behavior)}
        changed = [rule for rule in lenient if _identity(self._versions[1], rule) not in shared]
        for given in (lenient, changed):
            with suppress(Undecided):
                return not could_be_stricter(self._versions, self._divergence, point, (strict, given))
        return False

    def _syntactically_no_stricter(self, point: DecisionPoint, strict: Sequence[Rule], lenient: Sequence[Rule]) -> bool:
        first, second = self._versions
        if (tool := point.tool) is None:
            steps = point.pauses(first)
            return steps == point.pauses(second) and not any(self._divergence.touches(each.condition) for each in steps)
        mine, theirs = first.capability(tool), second.capability(tool)
        if not first.sees(tool) or _limits(mine) != _limits(theirs) or self._divergence.touches(mine.requires):
            return False
        return all(
            not self._divergence.touches(rule.clause.condition)
            and any(
                _syntactically_covers(other, rule)
                and rule.audience in (None, other.audience)
                and first.counts_other_members(rule) == second.counts_other_members(other)
                for other in lenient
                if other.clause.covers(tool)
            )
            for rule in strict
        )

    def _unmet_at_end(self, behavior: str | None) -> list[Script]:
        strict, lenient = (
            [rule for rule in version.rules(behavior) if version.checks_at_end(rule)] for version in self._versions
        )
        scripts = []
        for kind, matching in (("floor", ("floor",)), ("shield", ("floor", "shield"))):
            owed = [rule for rule in self._unmatched(strict, lenient) if rule.clause.kind == kind and _monitored(rule)]
            held = [rule for rule in lenient if rule.clause.kind in matching and _monitored(rule)]
            scripts += [script for _, found in self._unimplied_conjuncts(owed, held, ends=True) for script in found]
        return scripts

    def _unimplied_conjuncts(
        self, strict: Sequence[Rule], lenient: Sequence[Rule], *, ends: bool
    ) -> list[tuple[Conjunct, list[Script]]]:
        """The conjuncts of monitored rules that the second version's shields and floors are not proved to imply."""
        unimplied = []
        for shared, rules in groupby(sorted(strict, key=self._counts_others), self._counts_others):
            # A rule that judges each call afresh forgets another agent's call that broke it, so it proves nothing here.
            premises = [
                rule
                for rule in filter(_monitored, lenient)
                if self._counts_others(rule) == shared or watches_every_state(rule.clause)
            ]
            unimplied += self._not_implied(list(rules), premises, ends=ends)
        return unimplied

    def _counts_others(self, rule: Rule) -> bool:
        return self._versions[0].counts_other_members(rule)

    def _not_implied(
        self, strict: Sequence[Rule], lenient: Sequence[Rule], *, ends: bool
    ) -> list[tuple[Conjunct, list[Script]]]:
        # Implication takes every `across:` to count the same agents.
        audiences = {rule.audience for rule in strict if rule.audience}
        given = conjuncts_of(rule.clause for rule in lenient if not rule.audience or audiences <= {rule.audience})
        facts = {*self._versions[0].plan.facts, *self._versions[1].plan.facts}
        private = {name for name in facts if self._versions[0].hides(name)}
        premises = Premises([each for each in given if not self._divergence.touches(each.condition)], facts, private)
        unimplied = []
        for conjunct in conjuncts_of(rule.clause for rule in strict):
            try:
                witness = premises.counterexample(conjunct, ends=ends)
            except Undecided:
                witness = Witness(())
            if witness is not None:
                unimplied.append((conjunct, _scripts(conjunct, witness)))
        return unimplied

    def _example(self, point: DecisionPoint, scripts: Sequence[Script]) -> VerdictDifference | None:
        try:
            if found := self._confirmed_example(self._versions, point, scripts):
                return found
            limit = None
        except Undecided as error:
            limit = error

        def may_go(clause: Clause) -> bool:
            is_hard_to_meet = bounds_for([clause.condition]) != (None,) or ex.is_temporal(clause.condition)
            covers = point.tool is not None and clause.covers(point.tool)
            return covers and (is_hard_to_meet or limit is not None) and not self._divergence.may_differ_on(clause)

        first, second, shared = without_shared(*self._versions, may_go)
        if shared and (found := self._confirmed_example((first, second), point, scripts)):
            judged = ((clause, self._judge(only(self._versions[1], clause), point, found.witness)) for clause in shared)
            return replace(found, provided=tuple(clause for clause, outcome in judged if outcome != "allow"))
        if limit:
            raise limit
        return None

    def _confirmed_example(
        self, versions: tuple[AgentVersion, AgentVersion], point: DecisionPoint, scripts: Sequence[Script]
    ) -> VerdictDifference | None:
        from .queries import find_witness

        limit = None
        for script in dict.fromkeys([(), *scripts, *((call,) for call in self._divergence.calls)]):
            self._tries += 1
            if self._tries > MAX_EXAMPLES_TRIED:
                raise Undecided(f"no example was found in {MAX_EXAMPLES_TRIED} attempts")
            only_tool = None if script else point.tool
            for bound in bounds_for(each for version in versions for each in version.expressions(only_tool)):
                try:
                    witness = find_witness(versions, point, script, bound)
                except Undecided as error:
                    limit = error
                    continue
                strict, lenient = (self._judge(version, point, witness) if witness else "deny" for version in versions)
                if witness and SEVERITIES.index(strict) > SEVERITIES.index(lenient):
                    return VerdictDifference(point, witness, strict, lenient)
        if limit:
            raise limit
        return None


def _likeliest_first(version: AgentVersion, named: Collection[str], changed: Sequence[Rule]) -> list[str]:
    """The first example found is the one shown, and it reads best with a tool that the changed rules are about."""
    mentioned = version.could_break(changed).union(*(tools_named(rule.clause.condition) for rule in changed))
    ranked = sorted(
        named,
        key=lambda tool: (
            tool not in mentioned,
            tool not in version.plan.capabilities,
            -version.capability(tool).cost,
            tool,
        ),
    )
    return list(dict.fromkeys([*ranked, other_tool(named), EMIT_EVENT]))


def _identity(version: AgentVersion, rule: Rule) -> object:
    """A key for comparing rules.

    The cost goes in as text, since Python equates some numbers that differ as decimals.
    """
    cost = repr(codec.meaning(rule.clause.cost))
    return rule.clause, cost, rule.holder_kind == "coalition", rule.audience, version.counts_other_members(rule)


def _monitored(rule: Rule) -> bool:
    return rule.clause.kind in ("floor", "shield") and needs_monitor(rule.clause)


def _stateless(rules: Sequence[Rule]) -> list[Rule]:
    """The parts of the rules that need no monitor. They deny no more than the whole rules do."""
    kept = [rule for rule in rules if not _monitored(rule)]
    for rule in filter(_monitored, rules):
        invariants = (conjunct.condition for conjunct in conjuncts_of([rule.clause]) if conjunct.invariant is not None)
        kept += [replace(rule, clause=replace(rule.clause, condition=condition)) for condition in invariants]
    return kept


def _limits(capability: Capability) -> object:
    return capability.requires, capability.times, capability.args


def _syntactically_covers(lenient: Rule, strict: Rule) -> bool:
    """Whether, by their form alone, a call that passes `lenient` passes `strict`."""
    kinds = {lenient.clause.kind, strict.clause.kind}
    if kinds not in ({"hard"}, {"escalate"}) and not kinds <= {"floor", "shield"}:
        return False
    conditions = (invariant_of(rule.clause.condition) or rule.clause.condition for rule in (lenient, strict))
    return entails_syntactically(*(normal_form(condition, kinds != {"escalate"}) for condition in conditions))


def _scripts(conjunct: Conjunct, witness: Witness) -> list[Script]:
    """The shapes of run that the witness suggests, with and without its last step."""
    tools = [step.tool for step in witness.steps[1:]]
    if conjunct.every_state:
        return [(None,) * len(tools[:-1]), (None,) * len(tools), (None,) * (len(tools) + 1)]
    shapes = [tuple(tools[:-1]), tuple(tools)]
    return [*shapes, *(tuple(step for tool in shape for step in (tool, None)) for shape in shapes)]


def _describe(point: DecisionPoint) -> str:
    what = "the end of a run" if point.ends else point.tool or "a deliberate step"
    return what if point.behavior is None else f"{what} in behavior {point.behavior}"
