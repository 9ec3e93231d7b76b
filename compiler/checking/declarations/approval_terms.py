"""Lowers `by:`, `approvals:` and `expires:`, the options of an `escalate`."""

from collections.abc import Mapping
from contextlib import suppress

from cc2.compiler.limits import MAX_APPROVALS, MAX_EXPIRY_DAYS
from cc2.compiler.model import REQUESTER, ApprovalTerms
from cc2.compiler.semantics import WorkLimitExceeded, amount, constant_value
from cc2.compiler.syntax import Node, tree

from .. import reading
from ..checker import Checker
from .plain_values import plain_value


def approval_terms(checker: Checker, options: Mapping[str, Node]) -> ApprovalTerms:
    by, approvals = _group(checker, options["by"]) if "by" in options else None, 1
    if written := options.get("approvals"):
        approvals = int(reading.number(checker, written, "`approvals:`", least=1, most=MAX_APPROVALS, whole=True))
        if by == REQUESTER and approvals > 1:
            message = f"`:requester` is one person, who cannot give {approvals} approvals"
            checker.error("bad_value", message, written, "to ask others too, add a second `escalate`")
    expires = _seconds(checker, options["expires"]) if "expires" in options else None
    return ApprovalTerms(by=by, approvals=approvals, expires=expires)


def _group(checker: Checker, node: Node) -> str | None:
    if isinstance(node, tree.ListNode):
        hint = "write `by: :finance`; to need several groups, write an `escalate` for each"
        checker.error("bad_value", "`by:` names one group", node, hint)
        return None
    name = reading.name(checker, node)
    if name and ("," in name or name != name.strip()):
        message = "a group's name cannot hold a comma, or begin or end with a space"
        checker.error("bad_value", message, node, "to need several groups, write an `escalate` for each")
    return name


def _seconds(checker: Checker, node: Node) -> float | None:
    if (duration := plain_value(checker, node, "`expires:`", "number")) is None:
        return None
    with suppress(WorkLimitExceeded):
        seconds = amount(constant_value(duration))
        if seconds is not None and 0 < seconds <= MAX_EXPIRY_DAYS * 24 * 60 * 60:
            return float(seconds)
    message = f"`expires:` must be a length of time above 0, and at most {MAX_EXPIRY_DAYS:,} days"
    checker.error("bad_value", message, node, "write `expires: hours(4)`")
    return None
