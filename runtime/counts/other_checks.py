"""The checks that stop or escalate calls and are no clause, such as a capability's `requires:` or a revocation.

A certificate names such a check only when it fires, so the calls that it let through are not known.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cc2.compiler.model import codec

from ..store import Certificate

# A clause's id is all hexadecimal digits.
_PREFIX = "check"
# An expiry is the answer to an escalation, and counts as that.
_COUNTED_FOR_CLAUSES = ("hard", "shield", "floor", "escalate", "budget", "expiry")
_AS_WRITTEN = ("requires", "times", "args", "deliberate")
# No text may quote the call, since the counts outlast an erasure.
_DESCRIPTIONS = {
    "tools": "A tool that the agent may not call",
    "visibility": "A tool that is hidden or missing",
    "revocation": "A revocation",
    "validation": "Invalid arguments",
    "size": "Arguments that cannot be stored",
    "hook": "A hook",
    "policy": "The host's policy",
    "approval": "An approval that the host asks for",
    "repeat": "A repeat of a call whose outcome is unknown",
    "delegation": "A delegation that cannot be made",
    "threads": "No thread is free to run the tool",
    "cost": "More cost than a delegating step declares",
    "pipeline": "A pipeline's step",
    "goal": "The coalition's goal",
    "tries": "The coalition's tries",
    "error": "An error in judging",
}


class OtherCheck(NamedTuple):
    """One kind of check of one agent or coalition. It is counted and stored as a clause is."""

    holder_kind: str
    holder: str
    behavior: str | None
    text: str

    @property
    def id(self) -> str:
        return _PREFIX + codec.digest(tuple(self))[:16]


def is_other_check(identifier: str) -> bool:
    return identifier.startswith(_PREFIX)


def other_checks_in(certificate: Certificate) -> Iterator[tuple[OtherCheck, str]]:
    """Each that stood against the call, with its figure."""
    data = certificate.event["data"]
    for finding in () if certificate.kind == "answer" else data.get("rules", ()):
        if (gate := finding["gate"]) in _COUNTED_FOR_CLAUSES:
            continue
        kind, holder, behavior = finding.get("holder_kind"), finding.get("holder"), None
        if kind not in ("agent", "coalition"):
            behavior = holder if kind == "behavior" else None
            kind, holder = "coalition" if data.get("coalition") == data["agent"] else "agent", data["agent"]
        text = finding["text"] if gate in _AS_WRITTEN else _DESCRIPTIONS.get(gate, gate)
        yield OtherCheck(kind, holder, behavior, text), "stopped" if finding["effect"] == "deny" else "escalated"
