"""Turns certificates into marks, each of which puts one call into one figure of one clause.

A call is a step, however often it is judged. For each clause that judged it, it is in one figure of `VERDICTS`: the
gravest that it has earned. A call that a clause escalated is also in one figure for its answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cc2.compiler.semantics import show_clause
from cc2.errors import NotFound

from ..store import Certificate, Transaction, certificates, verification
from ..store.repositories import clause_counts
from ..store.repositories.clause_counts import ClauseRow, Mark
from .identity import BindingClause, HeldClause, PlanClauses
from .other_checks import OtherCheck, other_checks_in

# From the mildest to the gravest. A clause is `overruled` when it asks for a person and another rule denies the call.
VERDICTS = ("allowed", "would_escalate", "would_stop", "overruled", "escalated", "stopped")
ANSWERS = ("approved", "edited", "denied", "expired", "waiting", "cancelled")
# No certificate says that a step was withdrawn with its run, so a reader tells `waiting` from `cancelled` by the step.
UNANSWERED = "unanswered"

_Finding = Mapping[str, Any]
_Seen = tuple[HeldClause | OtherCheck, str, float]


@dataclass(frozen=True)
class MarkChanges:
    """What some certificates change. `clauses` holds the rows that are new or different."""

    removed: set[Mark]
    added: set[Mark]
    clauses: dict[str, ClauseRow]


def changes_from(tx: Transaction, batch: Sequence[Certificate]) -> MarkChanges:
    """What the certificates add to the stored marks, which must be those of all earlier certificates."""
    verdicts = (each for each in batch if each.kind in ("call", "question", "answer"))
    relevant = [each for each in verdicts if isinstance(each.event["data"].get("step"), str)]
    stored = set(clause_counts.marks_of_steps(tx, {each.event["data"]["step"] for each in relevant}))
    calls: dict[str | None, _CallMarks] = defaultdict(_CallMarks)
    for mark in stored:
        calls[mark.step].put(mark)
    plans, seen = PlanClauses(tx), list[_Seen]()
    for certificate in relevant:
        call = calls[step := certificate.event["data"]["step"]]
        # One that was rewritten along with its digest may hold anything, and must not stop the counting of others.
        with suppress(LookupError, TypeError, AttributeError):
            figures: list[tuple[HeldClause | OtherCheck, str]] = list(_figures(plans, certificate))
            for held, figure in (*figures, *other_checks_in(certificate)):
                call.judged(Mark(held.id, figure, certificate.time, certificate.id, step), certificate.outcome)
                seen.append((held, figure, certificate.time))
            if call.is_unanswered and (answer := _answer(tx, certificate)):
                call.answered(answer, certificate.id)
    marks = {mark for call in calls.values() for mark in (*call.verdicts.values(), *call.answers.values())}
    return MarkChanges(stored - marks, marks - stored, _changed_clauses(tx, seen))


class _CallMarks:
    """The marks of one call, by clause."""

    def __init__(self) -> None:
        self.verdicts: dict[str, Mark] = {}
        self.answers: dict[str, Mark] = {}

    def put(self, mark: Mark) -> None:
        (self.verdicts if mark.figure in VERDICTS else self.answers)[mark.clause] = mark

    def judged(self, mark: Mark, outcome: str) -> None:
        earlier = self.verdicts.get(mark.clause)
        if is_graver := earlier is None or VERDICTS.index(mark.figure) > VERDICTS.index(earlier.figure):
            self.put(mark)
            self.answers.pop(mark.clause, None)
        # A verdict that allows an approved call names its escalations too. One that asks again voids their answer.
        if mark.figure == self.verdicts[mark.clause].figure == "escalated" and (is_graver or outcome == "escalate"):
            self.put(self.verdicts[mark.clause]._replace(figure=UNANSWERED))

    @property
    def is_unanswered(self) -> bool:
        return any(mark.figure == UNANSWERED for mark in self.answers.values())

    def answered(self, figure: str, certificate: str) -> None:
        for mark in [each for each in self.answers.values() if each.figure == UNANSWERED]:
            self.put(mark._replace(figure=figure, answer=certificate))


def _figures(plans: PlanClauses, certificate: Certificate) -> Iterator[tuple[HeldClause, str]]:
    """Each clause whose result the verdict records, with its figure."""
    data = certificate.event["data"]
    if "plan" not in data or certificate.kind == "answer":
        return
    evidence, tool = data.get("evidence") or data.get("judged_under", {}), data.get("tool")
    judges = [(data["plan"], evidence), *((each["plan"], each["evidence"]) for each in evidence.get("callers", ()))]
    covering = [
        each
        for digest, read in judges
        for each in plans.of(digest, certificate.generation or 0)
        if each.held.behavior in (None, read.get("behavior")) and (tool is None or each.rule.clause.covers(tool))
    ]
    enforced, observed = ([each for each in covering if each.held.observed is mode] for mode in (False, True))
    overruled = data.get("overruled", ())
    findings = [
        *((each, enforced, "stopped" if each["effect"] == "deny" else "escalated") for each in data["rules"]),
        *((each, enforced, "overruled") for each in overruled),
        *(
            (each, observed, "would_stop" if each["effect"] == "deny" else "would_escalate")
            for each in data.get("observed", ())
        ),
    ]
    if not overruled and certificate.outcome == "deny" and _status(data, "escalate") in ("escalated", "approved"):
        # The first format says only that some escalation fired.
        findings.append(({"gate": "escalate"}, enforced, "overruled"))
    failed: set[str] = set()
    for finding, clauses, figure in findings:
        candidates = {each.held.id: each.held for each in _candidates(finding, clauses)}
        failed.update(candidates)
        if len(candidates) == 1:
            yield next(iter(candidates.values())), figure
    if tool is not None and all(map(_leaves_others_judged, data["rules"])):
        yield from ((each.held, "allowed") for each in covering if each.held.id not in failed)


def _status(data: Mapping[str, Any], gate: str) -> str | None:
    return next((each["status"] for each in data["gates"] if each["gate"] == gate), None)


def _candidates(finding: _Finding, clauses: list[BindingClause]) -> list[BindingClause]:
    """The clauses that the finding may be of. One of the first format has no key, and is told by its text."""
    if "key" in finding:
        return [each for each in clauses if each.key == finding["key"]]
    alike = [each for each in clauses if each.rule.clause.kind == finding["gate"]]
    if "holder" in finding:
        holder = finding["holder_kind"], finding["holder"]
        alike = [each for each in alike if (each.rule.holder_kind, each.rule.holder) == holder]
    return [each for each in alike if show_clause(each.rule.clause) == finding.get("text")] or alike


def _leaves_others_judged(finding: _Finding) -> bool:
    """The gate stops at a tool that may not be called, and at an error or a limit on work, which name no value."""
    return finding["gate"] != "tools" and (finding.get("status") != "unknown" or bool(finding.get("missing")))


def _answer(tx: Transaction, certificate: Certificate) -> str | None:
    """How the certificate ends its step's wait, if it does."""
    data = certificate.event["data"]
    if certificate.kind == "answer":
        if data["state"] == "approved":
            return "edited" if _arguments_asked_about(tx, data) != data.get("arguments") else "approved"
        return "denied" if data["state"] == "refused" else None
    if certificate.outcome == "allow":
        # In the first edition, one approval also settled the escalations that first fired after it.
        return "edited" if data.get("approval", {}).get("edited") else "approved"
    return "expired" if any(each["gate"] == "expiry" for each in data.get("rules", ())) else None


def _arguments_asked_about(tx: Transaction, answer: Mapping[str, Any]) -> Any:
    with suppress(NotFound):
        if not verification.edited(asked := certificates.get(tx, answer["answers"])):
            return asked.event["data"].get("arguments")
    return answer.get("arguments")


def _changed_clauses(tx: Transaction, seen: list[_Seen]) -> dict[str, ClauseRow]:
    stored = clause_counts.clauses(tx, {held.id for held, _, _ in seen}) if seen else {}
    rows = dict(stored)
    for held, figure, time in seen:
        row = rows.get(held.id) or ClauseRow(
            held.id, held.holder_kind, held.holder, held.behavior, held.text, time, None
        )
        if time < row.first_judged:
            row = row._replace(first_judged=time)
        rows[held.id] = row if figure == "allowed" else row._replace(last_fired=max(time, row.last_fired or 0))
    return {name: row for name, row in rows.items() if row != stored.get(name)}
