"""Who must approve a step, who has, and until when it may wait.

Each rule that escalates is a `Need`. An approval counts for those needs that stood when it was given and that its
reviewer may meet, so a rule that first fires later starts with none.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from cc2.compiler.model import ANY_REVIEWER, REQUESTER, ApprovalTerms
from cc2.compiler.semantics import describe_terms
from cc2.errors import Refused

from ..access import may_be_same_person
from ..gate import Finding


class NotAnApprover(Refused):
    """The rules that a call waits under do not let this reviewer answer it."""


@dataclass(frozen=True, slots=True)
class Reviewer:
    """Someone who answers, and how cc2 knows who they are.

    A `key` or a `proxy` has signed them in. Whoever can write to the store has `stated` it. The holder of the `token`,
    or a host that names nobody (`none`), could be anyone, and so has a name only for the record.
    """

    name: str
    groups: tuple[str, ...] = ()
    identity: Literal["key", "proxy", "stated", "token", "none"] = "stated"

    @property
    def signed_in(self) -> bool:
        return self.identity in ("key", "proxy")

    @property
    def is_named(self) -> bool:
        return self.identity not in ("token", "none") and bool(self.name.strip())

    def to_json(self) -> dict[str, Any]:
        """As a certificate holds it."""
        return {
            "reviewer": self.name,
            "groups": list(self.groups),
            "identity": self.identity,
            "signed_in": self.signed_in,
        }


@dataclass(frozen=True, slots=True)
class Requesters:
    """Who has asked for a step: its run's `user`, and the `others` who have had a part in that."""

    user: str | None = None
    others: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Need:
    """What one rule asks of people. `key` is the gate's for that rule, unless a check outside the plan asks."""

    key: str = ""
    terms: ApprovalTerms = ANY_REVIEWER

    def why_barred(self, reviewer: Reviewer, requesters: Requesters) -> str | None:
        """Why the reviewer has no say under this rule, if they have none."""
        group, name = self.terms.by, reviewer.name
        if group is None:
            return None
        if not reviewer.is_named:
            return _NAMES_NOBODY[reviewer.identity == "token"]
        if group == REQUESTER:
            # To let someone in, a name must be exact. To keep them out, a likeness is enough.
            return None if name == requesters.user else f"{name} is not the run's user"
        if requesters.user is not None and may_be_same_person(name, requesters.user):
            return f"{name} is the run's own user" + _as(requesters.user, reviewer)
        for other in requesters.others:
            if may_be_same_person(name, other):
                how = "on its thread, in a run that led to it, or through their key"
                return f"{name} had a part in asking for it ({how})" + _as(other, reviewer)
        return None if group in reviewer.groups else f"{name} is not in the group {group}"


_NAMES_NOBODY = {True: "the token names nobody, so sign in with a key", False: "no reviewer is named"}


@dataclass(frozen=True, slots=True)
class GivenApproval:
    """One person's yes, with the keys of the needs that it counts for."""

    reviewer: Reviewer
    reason: str
    time: float
    edited: bool
    counts_for: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {**self.reviewer.to_json(), "reason": self.reason, "time": self.time, "edited": self.edited}


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalWait:
    """The needs of a step that has been escalated, and the approvals that its present arguments have.

    `since` is when it began to wait. `version` is the step's from which its arguments and needs have been these.
    """

    needs: tuple[Need, ...] = (Need(),)
    given: tuple[GivenApproval, ...] = ()
    since: float
    expires_at: float | None = None
    version: int

    @classmethod
    def begun(cls, now: float, earlier: "ApprovalWait | None" = None) -> Self:
        """A wait that has yet to be asked anything. It keeps what an `earlier` one of the same step has met."""
        needs, given = ((), ()) if earlier is None else (earlier.needs, earlier.given)
        return cls(needs=needs, given=given, since=now, version=0)

    def asking(self, findings: Iterable[Finding], version: int) -> Self:
        """The wait for the rules that escalate now. What has been met stays met, and no deadline moves later."""
        firing = [Need(each.key, each.terms) for each in findings if each.effect == "escalate"]
        needs = tuple(dict.fromkeys([*(need for need in self.needs if not self.lacking(need)), *firing]))
        if not any(map(self.lacking, needs)):
            # What holds the step up is no rule of the plan, and any reviewer may answer it.
            needs += (Need(f"check {version}"),)
        deadlines = [self.since + need.terms.expires for need in firing if need.terms.expires is not None]
        deadlines += [] if self.expires_at is None else [self.expires_at]
        return replace(self, needs=needs, expires_at=min(deadlines, default=None), version=version)

    def restarted(self, version: int) -> Self:
        """The wait for other arguments, for which no approval so far counts."""
        return replace(self, given=(), version=version)

    def approvers(self, need: Need) -> list[Reviewer]:
        return [each.reviewer for each in self.given if need.key in each.counts_for]

    def lacking(self, need: Need) -> int:
        return max(0, need.terms.approvals - len(self.approvers(need)))

    @property
    def met(self) -> list[str]:
        """The keys of the rules that have their approvals."""
        return [need.key for need in self.needs if not self.lacking(need)]

    @property
    def unmet(self) -> list[Need]:
        return [need for need in self.needs if self.lacking(need)]

    @property
    def has_terms(self) -> bool:
        return any(need.terms != ANY_REVIEWER for need in self.needs)

    @property
    def remaining(self) -> str:
        """What it still needs, such as "an approval from finance and 2 approvals from legal"."""
        terms = (ApprovalTerms(by=need.terms.by, approvals=self.lacking(need)) for need in self.unmet)
        return " and ".join(dict.fromkeys(map(describe_terms, terms)))

    def to_json(self) -> dict[str, Any]:
        """As people and their programs are shown it."""
        needs = [{**asdict(need.terms), "lacking": self.lacking(need)} for need in self.needs]
        given = [each.to_json() for each in self.given]
        return {"needs": needs, "given": given, "since": self.since, "expires_at": self.expires_at}

    def why_not_deny(self, reviewer: Reviewer, requesters: Requesters) -> str | None:
        """Whoever has a say under any of the rules may deny, even after approving."""
        reasons = [need.why_barred(reviewer, requesters) for need in self.needs]
        return _joined(reasons)

    def why_not_approve(self, reviewer: Reviewer, requesters: Requesters) -> str | None:
        """An approval is taken only if it counts for a rule that lacks one."""
        return _joined([self._why_uncounted(need, reviewer, requesters) for need in self.unmet])

    def approved_by(self, reviewer: Reviewer, requesters: Requesters, reason: str, now: float, *, edited: bool) -> Self:
        """Raises `NotAnApprover` if the approval would count for nothing."""
        if why := self.why_not_approve(reviewer, requesters):
            raise NotAnApprover(f"the call needs {self.remaining}, and {why}")
        keys = tuple(need.key for need in self.unmet if not self._why_uncounted(need, reviewer, requesters))
        return replace(self, given=(*self.given, GivenApproval(reviewer, reason, now, edited, keys)))

    def _why_uncounted(self, need: Need, reviewer: Reviewer, requesters: Requesters) -> str | None:
        if why := need.why_barred(reviewer, requesters):
            return why
        if need.terms.approvals > 1 and not reviewer.is_named:
            # They might be someone who also approves under a name.
            return _NAMES_NOBODY[reviewer.identity == "token"]
        for earlier in self.approvers(need):
            if may_be_same_person(reviewer.name, earlier.name):
                return f"{reviewer.name} has already approved it" + _as(earlier.name, reviewer)
        return None


def _as(name: str, reviewer: Reviewer) -> str:
    return "" if name == reviewer.name else f", as {name}"


def _joined(reasons: list[str | None]) -> str | None:
    """None if any rule has no objection."""
    return "; ".join(dict.fromkeys(filter(None, reasons))) if all(reasons) else None
