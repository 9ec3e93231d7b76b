"""One check for each kind of rule, and the finding that it reports when a call fails it."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, assert_never

from cc2.arith.resource import inexact
from cc2.arith.temporal import FALSE, Formula, close
from cc2.compiler.model import ANY_REVIEWER, REQUESTER, ApprovalTerms, Capability, Clause, codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    HAS_REQUESTER,
    KINDS,
    Amount,
    Audience,
    Frame,
    Rule,
    Tally,
    Test,
    Truth,
    amount,
    condition,
    deciding_parts,
    entry,
    invariant_of,
    monitor_for,
    plain,
    reads_data,
    reads_of,
    show_clause,
    unknown_parts,
)
from cc2.compiler.source import Span

from .verdicts import Finding

_UNKNOWN = "it cannot be judged: "


@dataclass(frozen=True)
class Origin:
    """The rule that a check comes from. `source` is its clause, or its text if it is a capability's option."""

    gate: str
    source: Clause | str
    holder_kind: str
    holder: str
    span: Span | None = None

    @staticmethod
    def of(rule: Rule) -> "Origin":
        return Origin(rule.clause.kind, rule.clause, rule.holder_kind, rule.holder, rule.clause.span)

    @cached_property
    def text(self) -> str:
        return self.source if isinstance(self.source, str) else show_clause(self.source, by_rule=True)

    @cached_property
    def key(self) -> str:
        """Names the rule for as long as its meaning and its holder stay, whatever becomes of the rest of the plan."""
        return codec.digest((self.source, self.holder_kind, self.holder))[:32]

    @property
    def terms(self) -> ApprovalTerms:
        return ANY_REVIEWER if isinstance(self.source, str) else self.source.terms

    def finding(
        self,
        status: Any,
        why: str,
        *,
        missing: Sequence[str] = (),
        escalates: bool = False,
        explain: Callable[[], str] | None = None,
    ) -> Finding:
        return Finding(
            gate=self.gate,
            effect="escalate" if escalates else "deny",
            status=status,
            text=self.text,
            why=why,
            holder_kind=self.holder_kind,
            holder=self.holder,
            label=None if isinstance(self.source, str) else self.source.label,
            file=self.span.file if self.span else None,
            line=self.span.line if self.span else None,
            missing=tuple(missing),
            message=None if isinstance(self.source, str) else self.source.message,
            terms=self.terms,
            key=self.key if escalates or isinstance(self.source, Clause) else "",
            explain=explain,
        )


class ConditionCheck:
    """A condition that must be true (`hard`, `requires`), or that must be false for a call to go on unattended."""

    def __init__(
        self, origin: Origin, node: ex.Expression, *, sees_every_member: bool = False, audience: Audience | None = None
    ) -> None:
        self.origin, self.node, self._sees_every_member, self._audience = origin, node, sees_every_member, audience
        test, self.reads = condition(node), reads_of(node)
        self.test: Test = (lambda frame: test(self.view(frame))) if sees_every_member or audience else test
        if origin.terms.by == REQUESTER:
            self.reads |= reads_of(HAS_REQUESTER)
        self.passes_on = origin.gate not in ("escalate", "deliberate")

    def view(self, frame: Frame) -> Frame:
        """The frame as this condition sees it."""
        return for_audience(frame.of_all_members() if self._sees_every_member else frame, self._audience)

    def finding(self, frame: Frame, truth: Truth) -> Finding:
        frame = self.view(frame)
        if truth is None:
            causes = dict(unknown_parts(self.node, frame))
            status, why, lead = "unknown", _unknown(causes), _UNKNOWN
        else:
            status = "true" if truth else "false"
            causes, why, lead = {}, f"it is {status}", ""
        if self.origin.terms.by == REQUESTER and not condition(HAS_REQUESTER)(frame):
            return self.origin.finding(status, "only the run's user may approve it, and the run has none")
        explain = partial(_with_values, why, lead, self.node, frame)
        return self.origin.finding(status, why, missing=list(causes), escalates=not self.passes_on, explain=explain)


class MonitorCheck:
    """A shield or a floor, checked by its monitor against every outcome that a call could have."""

    def __init__(self, rule: Rule, of_scopes: Container[Clause]) -> None:
        self.origin, self.node = Origin.of(rule), rule.clause.condition
        self.monitor, self.reads = monitor_for(rule, of_scopes), reads_of(self.node)
        self._audience = rule.audience

    def on_call(self, residual: Formula, after: Frame, may: Mapping[str, tuple[Truth, ...]]) -> Finding | None:
        """The finding if the call could violate the rule. `may` gives the possible values of each `may_` fact."""
        after = for_audience(self.monitor.view(after), self._audience)
        if residual is FALSE and self.monitor.has_state:
            return self._violated(after, escalates=False)
        violating = self.monitor.violating_outcome(residual, after, may)
        if violating is None:
            return None
        if self.monitor.fails_whatever_is_unknown(residual, violating):
            chosen = [name for name in may if name in self.monitor.facts and violating.facts[name] is not None]
            outcome = " and ".join(f"{name} {str(violating.facts[name]).lower()}" for name in chosen)
            why = f"the call could break it, by leaving {outcome}" if outcome else "the call would break it"
            status, causes, lead = "false", {}, f"{why}: "
        else:
            causes = self._causes(violating)
            status, why, lead = "unknown", _unknown(causes), _UNKNOWN
        always = invariant_of(self.node)
        explain = partial(_with_values, why, lead, always, violating) if always and reads_data(always) else None
        return self.origin.finding(status, why, missing=list(causes), explain=explain)

    def at_end(self, residual: Formula, frame: Frame) -> Finding | None:
        """The finding if the rule is violated or still unmet when the run ends."""
        escalates = self.origin.gate == "shield"
        if residual is FALSE:
            return self._violated(frame, escalates=escalates)
        return None if close(residual) else self.origin.finding("unmet", "it is still unmet", escalates=escalates)

    def _violated(self, frame: Frame, *, escalates: bool) -> Finding:
        causes = self._causes(frame) if self.monitor.every_state else {}
        why = "it was broken earlier on this thread" + (
            f", or could not be judged: {_listed(causes)}" if causes else ""
        )
        return self.origin.finding("violated", why, missing=list(causes), escalates=escalates)

    def _causes(self, frame: Frame) -> dict[str, str]:
        return dict(cause for leaf in self.monitor.leaves for cause in unknown_parts(leaf.condition, frame))


class BudgetCheck:
    """A `budget` clause: a limit on the number or the cost of calls."""

    def __init__(self, rule: Rule) -> None:
        self.origin, self.clause = Origin.of(rule), rule.clause
        self._cost = amount(plain(rule.clause.cost))

    def overdraft(self, frame: Frame, charges: Sequence[tuple[str, Amount]]) -> Finding | None:
        """The finding if the budget is too small for these further calls, each a tool with its cost."""
        clause = self.clause
        costs = [cost for tool, cost in charges if clause.covers(tool)]
        if clause.calls is not None and (made := self.calls_made(frame)) + len(costs) > clause.calls:
            return self.origin.finding("false", f"{made} of its {clause.calls} calls are used")
        if self._cost is not None and (spent := self.cost_spent(frame)) + sum(costs) > self._cost:
            why = f"{inexact(spent)} of {clause.cost} is spent, and this costs {inexact(sum(costs))}"
            return self.origin.finding("false", why)
        return None

    def tally(self, frame: Frame) -> Tally:
        """The calls that it counts."""
        return frame.shared if self.origin.holder_kind == "coalition" else frame.budgeted or frame.tally

    def calls_made(self, frame: Frame) -> int:
        calls, tools = self.tally(frame).calls, self.clause.on
        return sum(calls.values() if tools is None else [calls.get(tool, 0) for tool in tools])

    def cost_spent(self, frame: Frame) -> Amount:
        spent, tools = self.tally(frame).spent, self.clause.on
        return sum(spent.values() if tools is None else [spent.get(tool, 0) for tool in tools])


Check: TypeAlias = ConditionCheck | MonitorCheck | BudgetCheck


def check_for(rule: Rule, of_scopes: Container[Clause]) -> Check | None:
    """The check of a rule, or None for a preference, which ranks options and denies nothing."""
    match rule.clause.kind:
        case "hard" | "escalate":
            node, shared = rule.clause.condition, rule.sees_every_member
            return ConditionCheck(Origin.of(rule), node, sees_every_member=shared, audience=rule.audience)
        case "floor" | "shield":
            return MonitorCheck(rule, of_scopes)
        case "budget":
            return BudgetCheck(rule)
        case "prefer" | "soft":
            return None
        case _:
            assert_never(rule.clause.kind)


def for_audience(frame: Frame, audience: Audience | None) -> Frame:
    """The frame in which a rule counts these agents' calls on other threads. With none it counts the agent's own."""
    return frame if audience is None else replace(frame, audience=audience)


def mistyped_arguments(
    capability: Capability, given: Mapping[str, Any], args: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each argument that was given with another type than its declared one. Absent and nil are left to conditions."""
    for name, declared in (capability.args or {}).items():
        found = KINDS.get(type(entry(args, name)))
        if found != declared and declared != "secret" and entry(given, name) is not None:
            yield name, f"args.{name} is {f'a {found}' if found else 'not a usable value'}, and must be a {declared}"


def _with_values(why: str, lead: str, node: ex.Expression, frame: Frame) -> str:
    """The parts that decided the condition after `lead`, or `why` if there are none to name."""
    # The verdict is made, and a limit that is reached in wording it must not change it.
    with suppress(Exception):
        if parts := deciding_parts(node, frame):
            return lead + "; ".join(parts)
    return why


def _listed(causes: Mapping[str, str]) -> str:
    return "; ".join(f"{text} {problem}" for text, problem in causes.items())


def _unknown(causes: Mapping[str, str]) -> str:
    return _UNKNOWN + _listed(causes) if causes else "it cannot be judged"
