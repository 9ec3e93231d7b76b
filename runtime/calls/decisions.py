"""A decision as it is certified: the gate's verdict, or that of one of the checks around it."""

from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from ..gate.evidence import evidence
from ..gate.questions import Question
from ..gate.thread.state import ThreadState
from ..gate.verdicts import Verdict
from ..runs.pins import Actor
from .values.masking import SecretMasker

LONGEST_RULE = 200

# The parts of a verdict's evidence that hold a run's data, and not names or counts of the gate's own.
_DATA = frozenset(("arguments", "input", "user", "tenant", "last", "result", "totals"))
_RUNGS = {"visibility": "alethic", "validation": "alethic", "size": "resource"}


class CertifiedDecision(NamedTuple):
    """`explanation` is for the model. `actor` is set when a plan gave the ruling, and the certificate then cites it."""

    kind: str
    outcome: str
    sentence: str
    explanation: str = ""
    rule: str | None = None
    data: Mapping[str, Any] = MappingProxyType({})
    actor: Actor | None = None


def judge(
    actor: Actor,
    state: ThreadState,
    question: Question,
    masks: SecretMasker,
    *,
    approved: bool = False,
    shown: Any = None,
) -> CertifiedDecision:
    """Asks the gate about the real values, and words the answer with the `shown` arguments."""
    verdict = actor.gate.judge(state, question, approved=approved)
    proof = evidence(actor.gate, state, question, approved=approved)
    masked = {name: _masked_evidence(name, part, masks) for name, part in proof.items()}
    worded = partial(masks.text, short=False)
    verdict = Verdict(verdict.outcome, verdict.tool, shown, verdict.checked, verdict.findings, verdict.approved)
    data: dict[str, Any] = {"gates": verdict.gates, "rules": [], "evidence": masked}
    if masked != proof:
        data["masked"] = True
    explanation, rule = "", None
    if verdict.findings:
        data["rules"] = [each | {"why": worded(each["why"])} for each in verdict.rules]
        if deciding := verdict.deciding:
            explanation, rule = worded(verdict.explanation), (deciding[0].label or deciding[0].text)[:LONGEST_RULE]
    kind = "question" if shown is None else "call"
    return CertifiedDecision(kind, verdict.outcome, worded(verdict.sentence), explanation, rule, data, actor)


def _masked_evidence(name: str, part: Any, masks: SecretMasker) -> Any:
    return masks.shown(part, masks.inputs if name == "input" else ()) if name in _DATA else part


def decide_outside_plan(
    tool: str, shown: Mapping[str, Any], *, gate: str, why: str, outcome: str = "deny"
) -> CertifiedDecision:
    """What visibility, validation, a hook, a revocation or the host's policy has decided."""
    verb, status = ("is denied", "denied") if outcome == "deny" else ("waits for a person", "escalated")
    sentence = f"{Verdict('allow', tool, shown).subject} {verb}: {why}"
    place = {"gate": gate, "rung": _RUNGS.get(gate, "deontic")}
    rule = {**place, "effect": outcome, "text": gate, "why": why, "file": None, "line": None}
    data = {"gates": [{**place, "status": status}], "rules": [rule]}
    return CertifiedDecision(
        kind="call", outcome=outcome, sentence=sentence, explanation=sentence, rule=gate, data=data
    )
