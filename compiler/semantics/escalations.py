"""What the terms of an `escalate` mean to the gate and to the analyses. `runtime/calls/approvals.py` counts answers."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import ANY_REVIEWER, REQUESTER, ApprovalTerms, Clause
from ..model import expressions as ex
from .printing import show_duration

# Without it, `by: :requester` has nobody to ask, and denies.
HAS_REQUESTER = ex.Apply("present", (ex.Field("user"),))


def without_terms(clause: Clause, meeting: ApprovalTerms | None) -> Iterator[Clause]:
    """Clauses with no terms that deny what this one does, and escalate where it does on terms that meet those."""
    if clause.kind != "escalate":
        yield clause
        return
    if clause.terms.by == REQUESTER:
        condition = ex.Disjunction((ex.Negation(clause.condition), HAS_REQUESTER))
        yield replace(clause, kind="hard", condition=condition, terms=ANY_REVIEWER)
    if meeting is not None and clause.terms.meets(meeting):
        yield replace(clause, terms=ANY_REVIEWER)


def describe_terms(terms: ApprovalTerms) -> str:
    """What the terms ask for, such as "2 approvals from finance within hours(4)"."""
    text = "an approval" if terms.approvals == 1 else f"{terms.approvals} approvals"
    if terms.by is not None:
        text += f" from {'the requester' if terms.by == REQUESTER else terms.by}"
    return text if terms.expires is None else f"{text} within {show_duration(terms.expires)}"
