"""The gate's answer: a verdict, with a finding for each rule that failed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from cc2.compiler.model import ANY_REVIEWER, ApprovalTerms
from cc2.compiler.semantics import Reading, show_concrete_call

Decision: TypeAlias = Literal["allow", "deny", "escalate"]
# The keys of the escalations that people have approved. True is one reviewer's yes, which settles any with no terms.
Approved: TypeAlias = bool | Sequence[str]

# The rung of the verdict arithmetic that each kind of check belongs to, in the order in which they are reported.
RUNGS: Mapping[str, str] = {
    "error": "deontic",
    "tools": "alethic",
    "args": "alethic",
    "requires": "alethic",
    "pipeline": "alethic",
    "times": "resource",
    "floor": "reflexive",
    "hard": "deontic",
    "shield": "temporal",
    "budget": "resource",
    "goal": "strategic",
    "tries": "strategic",
    "escalate": "deontic",
    "deliberate": "epistemic",
}
_VERBS = {"allow": "is allowed", "deny": "is denied", "escalate": "waits for a person"}
_STATUSES = {"deny": "denied", "escalate": "escalated"}
_LONGEST_SUBJECT = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One rule that a call fails. `why` explains it, and `missing` names the values that could not be read.

    `status` is the truth of the rule's condition, or says that a formula was violated earlier or is still unmet.
    `message` is the clause's own. `explain` gives a `why` that names the parts that failed, with their values.
    An `escalate` has `terms`. It, and any clause, has a `key` by which approvals and counts name it.
    """

    gate: str
    effect: Literal["deny", "escalate"]
    status: Literal["false", "true", "unknown", "violated", "unmet"]
    text: str
    why: str
    holder_kind: str
    holder: str
    label: str | None = None
    file: str | None = None
    line: int | None = None
    missing: tuple[str, ...] = ()
    message: str | None = None
    terms: ApprovalTerms = ANY_REVIEWER
    key: str = field(default="", compare=False)
    explain: Callable[[], str] | None = field(default=None, compare=False, repr=False)

    @property
    def place(self) -> str:
        return f"{self.holder_kind} {self.holder}" if self.file is None else f"{self.file} line {self.line}"

    def __str__(self) -> str:
        return f"{self.place}: {self.message or self.text} ({self.why})"

    def is_settled_by(self, approved: Approved) -> bool:
        if self.effect == "deny" or not approved:
            return False
        return self.terms == ANY_REVIEWER if approved is True else self.key in approved

    def with_values(self) -> "Finding":
        return replace(self, why=self.explain(), explain=None) if self.explain else self

    def to_json(self) -> dict[str, Any]:
        data = {**asdict(self), "missing": list(self.missing), "rung": RUNGS[self.gate]}
        del data["explain"], data["terms"]
        if not self.key:
            del data["key"]
        if self.message is None:
            del data["message"]
        return data


class GateVerdict(NamedTuple):
    """The gate's decision on one question.

    `findings` holds every rule that failed, including escalations that an approval settled. `arguments` are plain
    values with secrets left out, or None when `tool` names something that is not a call. `observed` holds the
    observed rules that failed, which have no part in the outcome. `readings` are what it read of the past.
    """

    outcome: Decision
    tool: str
    arguments: Mapping[str, Any] | None
    checked: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    approved: Approved = False
    observed: tuple[Finding, ...] = ()
    readings: tuple[Reading, ...] = ()

    def with_values(self) -> "GateVerdict":
        """The verdict with each `why` quoting the values that decided it. Ask before the thread's state advances.

        Judging leaves this out, as it is slower, and a value may hold a secret that only the caller knows of.
        """
        findings, observed = (tuple(map(Finding.with_values, each)) for each in (self.findings, self.observed))
        return self._replace(findings=findings, observed=observed)

    @property
    def deciding(self) -> tuple[Finding, ...]:
        unsettled = (finding for finding in self.findings if not finding.is_settled_by(self.approved))
        return tuple(finding for finding in unsettled if finding.effect == self.outcome)

    @property
    def overruled(self) -> tuple[Finding, ...]:
        """The escalations that a denial has won over."""
        return tuple(finding for finding in self.findings if finding.effect == "escalate" and self.outcome == "deny")

    @property
    def subject(self) -> str:
        text = self.tool if self.arguments is None else show_concrete_call(self.tool, self.arguments)
        return text if len(text) <= _LONGEST_SUBJECT else text[:_LONGEST_SUBJECT] + "…)"

    @property
    def sentence(self) -> str:
        """The verdict on one line, with the messages of the deciding rules."""
        messages = dict.fromkeys(finding.message for finding in self.deciding if finding.message)
        return f"{self._headline}: {' '.join(messages)}" if messages else self._headline

    @property
    def _headline(self) -> str:
        if self.outcome == "allow":
            approval = ", as a person approved it" if self.findings else ""
            seen = "".join(f"; the observed rule at {each.place} would {each.effect} it" for each in self.observed[:1])
            return f"{self.subject} is allowed{approval}{seen}"
        return f"{self.subject} {_VERBS[self.outcome]}: {self.deciding[0].place}"

    @property
    def explanation(self) -> str:
        """The verdict, then each deciding rule on a line. Fit to hand to a model as a tool's result."""
        return "\n".join([self._headline, *(f"  {finding}" for finding in self.deciding)])

    @property
    def gates(self) -> list[dict[str, str]]:
        """Each gate that applied, with its rung and a status: passed, denied, escalated or approved."""
        statuses = dict.fromkeys(self.checked, "passed")
        found = (
            (each.gate, "approved" if each.is_settled_by(self.approved) else _STATUSES[each.effect])
            for each in self.findings
        )
        # Of a gate's findings, the gravest gives its status.
        statuses.update(sorted(found, key=lambda each: ("approved", "escalated", "denied").index(each[1])))
        return [{"gate": gate, "rung": RUNGS[gate], "status": status} for gate, status in statuses.items()]

    @property
    def rules(self) -> list[dict[str, Any]]:
        """The deciding rules as data, or else those that an approval settled."""
        return [each.to_json() for each in self.deciding or self.findings]


def decide(findings: list[Finding], *, approved: Approved) -> Decision:
    """A denial wins over an escalation, and an approval settles only the latter."""
    if not findings:
        return "allow"
    if any(finding.effect == "deny" for finding in findings):
        return "deny"
    return "allow" if all(finding.is_settled_by(approved) for finding in findings) else "escalate"
