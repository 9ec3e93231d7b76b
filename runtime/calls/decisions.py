"""A decision in the form that its certificate stores: the gate's verdict, or that of a check outside the plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from cc2.compiler.semantics import delegating_capabilities, show_duration

from ..gate import Approved, Finding, Gate, GateVerdict, Question, ThreadState, collect_evidence, joint_verdict
from ..store import portable
from .steps import StepRecord
from .values import SecretMasker, StoredArguments

LONGEST_RULE = 200

# The parts of a verdict's evidence that hold the caller's data, and not names or counts of the gate's own.
_DATA = frozenset(("arguments", "input", "user", "tenant", "last", "result", "totals", "past"))
_RUNGS = {
    "visibility": "alethic",
    "validation": "alethic",
    "size": "resource",
    "threads": "resource",
    "cost": "resource",
}


@dataclass(frozen=True, eq=False)
class Actor:
    """One agent's gate, with the digests of the plan and the source files that its certificates cite.

    A callee has its `callers`, outermost first, each with the plan by which it judges the callee's calls.
    `callee_facts` has, for each callee, the facts that only its own calls change.
    """

    gate: Gate
    digest: str
    sources: Mapping[str, str]
    callers: tuple["Actor", ...] = ()
    callee_facts: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # The actors made so far for its callees, by path.
    delegated: dict[str, "Actor"] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def citation(self) -> Mapping[str, Any]:
        return {"plan": self.digest, "sources": portable(self.sources)}

    @cached_property
    def _secrets(self) -> Mapping[str, list[str]]:
        return {tool: each.secret_arguments for tool, each in self.gate.plan.capabilities.items()}

    @cached_property
    def delegating(self) -> Mapping[str, str]:
        """The callee of each of its delegating tools."""
        return delegating_capabilities(self.gate.plan)

    def left_to_callee(self, tool: str) -> frozenset[str]:
        """The facts that a call of the tool does not change itself, whatever it declares."""
        return self.callee_facts.get(self.delegating.get(tool, ""), frozenset())

    def secret_arguments(self, tool: str) -> Sequence[str]:
        return self._secrets.get(tool, ())


class CertifiedDecision(NamedTuple):
    """A decision with its secrets masked, ready to be certified.

    `explanation` is for the model. `actor` is set when a plan gave the decision, and the certificate then cites it.
    """

    kind: str
    outcome: str
    sentence: str
    explanation: str = ""
    rule: str | None = None
    data: Mapping[str, Any] = MappingProxyType({})
    actor: Actor | None = None
    # For the approvals that they ask for. They are not masked, and so are not stored.
    findings: Sequence[Finding] = ()


def judge(
    actor: Actor,
    state: ThreadState,
    question: Question,
    masker: SecretMasker,
    *,
    approved: Approved = False,
    stored: StoredArguments | None = None,
    callers: Sequence[tuple[ThreadState, Question]] = (),
) -> CertifiedDecision:
    """Asks the gate about the real values, and words the answer to a call with its `stored` arguments.

    `callers` has the state and the question for each of the actor's own.
    """
    verdict, masked, is_masked = _with_evidence(actor, state, question, masker, approved)
    if callers:
        asked = zip(actor.callers, callers, strict=True)
        verdicts, proofs, masks = zip(
            *(_with_evidence(one, *each, masker, approved) for one, each in asked), strict=True
        )
        verdict, is_masked = joint_verdict(verdict, verdicts), is_masked or any(masks)
        masked["callers"] = [
            {"agent": one.gate.plan.agent, "plan": one.digest, "evidence": proof}
            for one, proof in zip(actor.callers, proofs, strict=True)
        ]
    worded = partial(masker.text, short=False)
    if not is_masked and (verdict.findings or verdict.observed):
        # The evidence has all that the rules read, so no value that they quote is a secret or is made from one.
        verdict = verdict.with_values()
    verdict = verdict._replace(arguments=stored)
    data: dict[str, Any] = {"gates": verdict.gates, "rules": [], "evidence": masked}
    if is_masked:
        data["masked"] = True
    if verdict.observed:
        data["observed"] = [each.to_json() | {"why": worded(each.why)} for each in verdict.observed]
    explanation, rule = "", None
    if verdict.findings:
        data["rules"] = [each | {"why": worded(each["why"])} for each in verdict.rules]
        if overruled := verdict.overruled:
            data["overruled"] = [each.to_json() | {"why": worded(each.why)} for each in overruled]
        if deciding := verdict.deciding:
            explanation, rule = worded(verdict.explanation), (deciding[0].label or deciding[0].text)[:LONGEST_RULE]
    kind = "question" if stored is None else "call"
    return CertifiedDecision(
        kind, verdict.outcome, worded(verdict.sentence), explanation, rule, data, actor, verdict.findings
    )


def _with_evidence(
    actor: Actor, state: ThreadState, question: Question, masker: SecretMasker, approved: Approved
) -> tuple[GateVerdict, dict[str, Any], bool]:
    """One gate's verdict, its evidence with secrets masked, and whether it had any."""
    verdict = actor.gate.judge(state, question, approved=approved)
    proof = collect_evidence(actor.gate, state, question, approved=approved, verdict=verdict)
    masked = {name: _masked_evidence(name, part, masker) for name, part in proof.items()}
    if (is_masked := masked != proof) and "past" in masked:
        # A variable may stand for a piece of a secret, which no mask matches.
        masked["past"] = [{key: each[key] for key in each if key != "given"} for each in masked["past"]]
    return verdict, masked, is_masked


def _masked_evidence(name: str, part: Any, masker: SecretMasker) -> Any:
    return masker.shown(part, masker.inputs if name == "input" else ()) if name in _DATA else part


def decide_on_expiry(step: StepRecord) -> CertifiedDecision:
    """The denial of a step that has waited too long. It is filed under the rule that made it wait."""
    fate = "its approval was not used" if step.state == "approved" else f"it did not get {step.wait.remaining}"
    why = f"it has expired, as {fate} within {show_duration(round((step.expires_at or 0) - step.wait.since, 3))}"
    decision = decide_outside_plan(
        step.tool or "the end of the run", step.arguments if step.tool else None, gate="expiry", why=why
    )
    data = {**decision.data, "answers": step.certificate}
    return decision._replace(kind="call" if step.tool else "question", rule=step.rule, data=data)


def decide_outside_plan(
    tool: str, stored: StoredArguments | None, *, gate: str, why: str, outcome: Literal["deny", "escalate"] = "deny"
) -> CertifiedDecision:
    """What visibility, validation, a hook, a revocation or the host's policy has decided."""
    verb, status = ("is denied", "denied") if outcome == "deny" else ("waits for a person", "escalated")
    sentence = f"{GateVerdict('allow', tool, stored).subject} {verb}: {why}"
    place = {"gate": gate, "rung": _RUNGS.get(gate, "deontic")}
    rule = {**place, "effect": outcome, "text": gate, "why": why, "file": None, "line": None}
    data = {"gates": [{**place, "status": status}], "rules": [rule]}
    return CertifiedDecision("call", outcome, sentence, explanation=sentence, rule=gate, data=data)
