"""What remains of a certificate when it is erased.

Its row keeps the digest of the event that it held, so the chain is unchanged. The erasure's own certificate lists the
digest of what remains, so that cannot be edited either.
"""

from collections.abc import Mapping
from typing import Any

from .. import hashing
from . import canonical
from .certificates import Certificate

# Only what is listed here is kept, so that a field which is added later is erased until someone decides otherwise.
_KEPT_DATA = frozenset((
    "outcome", "agent", "revision", "generation", "run", "rule",
    "tool", "gates", "plan", "sources", "coalition", "callers", "answers", "state",
))  # fmt: skip
_KEPT_OF_RULES = frozenset(
    ("gate", "rung", "effect", "status", "text", "label", "message", "holder_kind", "holder", "file", "line")
)
# A call that one of these denies may name no tool at all, but whatever a model wrote.
_GATES_OF_NAMES = ("visibility", "tools")
_VERDICTS = {"allow": "was allowed", "deny": "was denied", "escalate": "waited for a person"}


def erased_whole(certificate: Certificate, erasure: str) -> str:
    """The text of the event without any of its users' data. `erasure` is the id of the certificate that says so."""
    data = certificate.event["data"]
    kept = {name: value for name, value in data.items() if name in _KEPT_DATA} | _rules_without_values(data)
    if any(rule["gate"] in _GATES_OF_NAMES for rule in data.get("rules", ())):
        kept.pop("tool", None)
    if isinstance(thread := data.get("thread"), str):
        kept["thread"] = hashing.thread_alias(thread)
    kept["sentence"] = f"{_summary(certificate, kept.get('tool'))}; its data was erased"
    return _text(certificate, kept, erasure)


def erased_in_part(certificate: Certificate, erasure: str) -> str:
    """The text of a verdict without what it read, which was another thread's data. Its own arguments stay."""
    data = certificate.event["data"]
    kept = {name: value for name, value in data.items() if name != "evidence"} | _rules_without_values(data)
    return _text(certificate, kept | {"evidence_erased": True}, erasure)


def _text(certificate: Certificate, data: Mapping[str, Any], erasure: str) -> str:
    # With the salt, a guess at what was erased could be checked against the digest.
    envelope = {name: value for name, value in certificate.event.items() if name != "cc2salt"}
    return canonical.dumps(envelope | {"data": data, "cc2erased": erasure})


def _rules_without_values(data: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [{key: rule[key] for key in _KEPT_OF_RULES.intersection(rule)} | {"why": "erased"} for rule in data[name]]
        for name in ("rules", "observed")
        if name in data
    }


def _summary(certificate: Certificate, tool: str | None) -> str:
    call, outcome = f"a call of {tool}" if tool else "a call", certificate.outcome
    match certificate.kind:
        case "call" | "question":
            return f"{call if certificate.kind == 'call' else 'a question'} {_VERDICTS[outcome]}"
        case "answer":
            return f"{call if tool else 'a question'} was {outcome}"
        case "run":
            return "a run failed" if outcome == "failed" else f"a run was {outcome}"
        case kind:
            return f"{'a change of members' if kind == 'members' else f'a {kind}'} was {outcome}"
