"""What remains of a certificate when it is erased.

Its row keeps the digest of the event that it held, so the chain is unchanged. The erasure's own certificate lists the
digest of what remains, so that cannot be edited either.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from .. import hashing
from . import canonical
from .certificates import EVENT_FORMAT, Certificate

# Only what is listed here is kept, so that a field which is added later is erased until someone decides otherwise.
_KEPT_DATA = frozenset((
    "outcome", "agent", "revision", "generation", "run", "rule",
    "tool", "gates", "plan", "sources", "coalition", "callers", "answers", "state", "edited",
))  # fmt: skip
_KEPT_OF_RULES = frozenset((
    "gate", "rung", "effect", "status", "text", "label", "message", "key", "missing",
    "holder_kind", "holder", "file", "line",
))  # fmt: skip
# A call that one of these denies may name no tool at all, but whatever a model wrote.
_GATES_OF_NAMES = ("visibility", "tools", "revocation", "validation", "size", "error")
_VERDICTS = {"allow": "was allowed", "deny": "was denied", "escalate": "waited for a person"}


def erased_whole(certificate: Certificate, erasure: str, salt: str, alias_key: str) -> str:
    """The text of the event without any of its users' data. `erasure` is the id of the certificate that says so."""
    data = certificate.event["data"]
    kept = {name: value for name, value in data.items() if name in _KEPT_DATA} | _rules_without_values(data)
    if any(rule["gate"] in _GATES_OF_NAMES for rule in data.get("rules", ())):
        kept.pop("tool", None)
    if isinstance(thread := data.get("thread"), str):
        kept["thread"] = hashing.thread_alias(thread, alias_key)
    if "step" in data:
        # A step's id is a digest of its arguments. This one still tells which certificates are of one call.
        kept["step"] = "erased_" + hashing.digest(salt + data["step"])[:20]
    if "approval" in data:
        kept["approval"] = {"edited": data["approval"].get("edited", False)}
    kept |= _judged_under(data)
    kept["sentence"] = f"{_summary(certificate, kept.get('tool'))}; its data was erased"
    return _text(certificate, kept, erasure)


def erased_in_part(certificate: Certificate, erasure: str) -> str:
    """The text of a verdict without what it read, which was another thread's data. Its own arguments stay."""
    data = certificate.event["data"]
    kept = {name: value for name, value in data.items() if name != "evidence"} | _rules_without_values(data)
    return _text(certificate, kept | _judged_under(data) | {"evidence_erased": True}, erasure)


def erased_unread(certificate: Certificate, erasure: str) -> str:
    """The text for a certificate that had been tampered with, of whose event nothing can be trusted to be harmless."""
    data = {name: getattr(certificate, name) for name in ("outcome", "agent", "revision", "generation", "run", "rule")}
    event = {
        "specversion": "1.0",
        "id": certificate.id,
        "source": "urn:cc2",
        "type": f"cc2.{certificate.kind}",
        "time": datetime.fromtimestamp(certificate.time, UTC).isoformat(),
        "cc2format": EVENT_FORMAT,
        "cc2erased": erasure,
        "data": data | {"sentence": "a damaged certificate; its data was erased"},
    }
    return canonical.dumps(canonical.portable(event))


def _judged_under(data: Mapping[str, Any]) -> dict[str, Any]:
    """The part of the evidence that says whose clauses applied: the behavior, and each caller's plan and behavior."""
    if (evidence := data.get("evidence", data.get("judged_under"))) is None:
        return {}
    callers = [
        {"agent": each["agent"], "plan": each["plan"], "evidence": {"behavior": each["evidence"].get("behavior")}}
        for each in evidence.get("callers", ())
    ]
    return {"judged_under": {"behavior": evidence.get("behavior"), "callers": callers}}


def _text(certificate: Certificate, data: Mapping[str, Any], erasure: str) -> str:
    # With the salt, a guess at what was erased could be checked against the digest.
    envelope = {name: value for name, value in certificate.event.items() if name != "cc2salt"}
    return canonical.dumps(envelope | {"data": data, "cc2erased": erasure})


def _rules_without_values(data: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [{key: rule[key] for key in _KEPT_OF_RULES.intersection(rule)} | {"why": "erased"} for rule in data[name]]
        for name in ("rules", "observed", "overruled")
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
