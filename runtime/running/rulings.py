"""A decision as it is certified: the gate's verdict, or that of one of the checks around it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from ..gate.evidence import evidence
from ..gate.questions import Question
from ..gate.state import ThreadState
from ..gate.verdicts import Verdict
from .keeping import Masks
from .pins import Actor

LONGEST_RULE = 200

_RUNGS = {"visibility": "alethic", "validation": "alethic", "size": "resource"}


class Ruling(NamedTuple):
    """`explanation` is for the model. `actor` is set when a plan gave the ruling, and the certificate then cites it."""

    kind: str
    outcome: str
    sentence: str
    explanation: str = ""
    rule: str | None = None
    data: Mapping[str, Any] = MappingProxyType({})
    actor: Actor | None = None


def judge(
    actor: Actor, state: ThreadState, question: Question, masks: Masks, *, approved: bool = False, shown: Any = None
) -> Ruling:
    """Asks the gate about the real values, and words the answer with the `shown` arguments."""
    verdict = actor.gate.judge(state, question, approved=approved)
    proof = evidence(actor.gate, state, question, approved=approved)
    masked = masks.shown(proof)
    verdict = Verdict(verdict.outcome, verdict.tool, shown, verdict.checked, verdict.findings, verdict.approved)
    data: dict[str, Any] = {"gates": verdict.gates, "rules": [], "evidence": masked}
    if masked is not proof and masked != proof:
        data["masked"] = True
    explanation, rule = "", None
    if verdict.findings:
        data["rules"] = [each | {"why": masks.text(each["why"])} for each in verdict.rules]
        if deciding := verdict.deciding:
            explanation, rule = masks.text(verdict.explanation), (deciding[0].label or deciding[0].text)[:LONGEST_RULE]
    kind = "question" if shown is None else "call"
    return Ruling(kind, verdict.outcome, masks.text(verdict.sentence), explanation, rule, data, actor)


def rule_outside_plan(tool: str, shown: Mapping[str, Any], *, gate: str, why: str, outcome: str = "deny") -> Ruling:
    """What visibility, validation, a hook, a revocation or the host's policy has decided."""
    verb, status = ("is denied", "denied") if outcome == "deny" else ("waits for a person", "escalated")
    sentence = f"{Verdict('allow', tool, shown).subject} {verb}: {why}"
    place = {"gate": gate, "rung": _RUNGS.get(gate, "deontic")}
    rule = {**place, "effect": outcome, "text": gate, "why": why, "file": None, "line": None}
    data = {"gates": [{**place, "status": status}], "rules": [rule]}
    return Ruling(kind="call", outcome=outcome, sentence=sentence, explanation=sentence, rule=gate, data=data)
