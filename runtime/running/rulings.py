"""A decision as it is certified: the gate's verdict, or that of one of the checks around it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..gate.evidence import evidence
from ..gate.questions import Question
from ..gate.state import ThreadState
from ..gate.verdicts import Verdict
from .keeping import Masks
from .pins import Actor

LONGEST_RULE = 200

_RUNGS = {"visibility": "alethic", "validation": "alethic", "size": "resource"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruling:
    """`explanation` is for the model. `actor` is set when a plan gave the ruling, and the certificate then cites it."""

    kind: str
    outcome: str
    sentence: str
    explanation: str = ""
    rule: str | None = None
    data: Mapping[str, Any] = field(default_factory=dict)
    actor: Actor | None = None


def judge(
    actor: Actor, state: ThreadState, question: Question, masks: Masks, *, approved: bool = False, shown: Any = None
) -> Ruling:
    """Asks the gate about the real values, and words the answer with the `shown` arguments."""
    verdict = actor.gate.judge(state, question, approved=approved)
    proof = evidence(actor.gate, state, question, approved=approved)
    masked = masks.shown(proof)
    verdict = Verdict(verdict.outcome, verdict.tool, shown, verdict.checked, verdict.findings, verdict.approved)
    told, deciding = verdict.to_json(), verdict.deciding
    rules = [rule | {"why": masks.text(rule["why"])} for rule in told["rules"]]
    data = {"gates": told["gates"], "rules": rules, "evidence": masked}
    return Ruling(
        kind="question" if shown is None else "call",
        outcome=verdict.outcome,
        sentence=masks.text(told["sentence"]),
        explanation=masks.text(verdict.explanation) if deciding else "",
        rule=(deciding[0].label or deciding[0].text)[:LONGEST_RULE] if deciding else None,
        data=data if masked is proof or masked == proof else data | {"masked": True},
        actor=actor,
    )


def rule_outside_plan(tool: str, shown: Mapping[str, Any], *, gate: str, why: str, outcome: str = "deny") -> Ruling:
    """What visibility, validation, a hook, a revocation or the host's policy has decided."""
    verb, status = ("is denied", "denied") if outcome == "deny" else ("waits for a person", "escalated")
    sentence = f"{Verdict('allow', tool, shown).subject} {verb}: {why}"
    place = {"gate": gate, "rung": _RUNGS.get(gate, "deontic")}
    rule = {**place, "effect": outcome, "text": gate, "why": why, "file": None, "line": None}
    data = {"gates": [{**place, "status": status}], "rules": [rule]}
    return Ruling(kind="call", outcome=outcome, sentence=sentence, explanation=sentence, rule=gate, data=data)
