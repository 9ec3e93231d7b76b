"""The verdict on a callee's call, which its own gate and the gate of each caller above it give together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .evidence import rejudge
from .gate import Gate
from .verdicts import RUNGS, GateVerdict

_GRAVITY = ("allow", "escalate", "deny")


def joint_verdict(own: GateVerdict, callers: Sequence[GateVerdict]) -> GateVerdict:
    """The strictest of the verdicts, with all their findings. A rule that binds several of the agents is told once."""
    if not callers:
        return own
    every = (own, *callers)
    return own._replace(
        outcome=max((each.outcome for each in every), key=_GRAVITY.index),
        checked=tuple(gate for gate in RUNGS if any(gate in each.checked for each in every)),
        findings=tuple(dict.fromkeys(finding for each in every for finding in each.findings)),
        observed=tuple(dict.fromkeys(finding for each in every for finding in each.observed)),
    )


def callers_in(evidence: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """For each caller that judged the call, the digest of the plan that it judged by, and its own evidence."""
    return ((each["plan"], each["evidence"]) for each in evidence.get("callers", ()))


def rejudge_jointly(
    gate: Gate, evidence: Mapping[str, Any], gate_of: Callable[[str], Gate], **changed: Any
) -> GateVerdict:
    """As `rejudge`, with any callers. `gate_of` takes a plan's digest, and `changed` replaces parts of all evidence."""
    callers = [rejudge(gate_of(digest), {**theirs, **changed}) for digest, theirs in callers_in(evidence)]
    own = {name: part for name, part in evidence.items() if name != "callers"}
    return joint_verdict(rejudge(gate, {**own, **changed}), callers)
