"""The verdicts and answers on a step in which a person had a part, read from its certificates.

A step keeps only its latest state. The arguments before an edit, and the approvals that the edit voided, are only here.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cc2.runtime.calls import StepRecord
from cc2.runtime.store import CertificateFilter, ShownCertificate, Transaction, certificates, display

_MOST_ANSWERS = 500
# An answer's certificate is dated just after the change that it makes to its step.
_SLACK_SECONDS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class StepDecision:
    """One certificate on a step: a verdict of the gate or, with a `reviewer`, a person's answer."""

    certificate: str
    time: float
    outcome: str
    sentence: str
    reviewer: str | None


def decisions_on(tx: Transaction, steps: Iterable[StepRecord]) -> Mapping[str, list[StepDecision]]:
    """By step, oldest first. A step that nobody has answered, and that has not expired, is left out."""
    by_run: dict[str, list[StepRecord]] = defaultdict(list)
    for step in steps:
        if step.reviewer or step.wait.given or step.notes.edits or step.has_expired:
            for run in step.notes.answered_in or [step.run]:
                by_run[run].append(step)
    decided: dict[str, dict[str, StepDecision]] = defaultdict(dict)
    for run, answered in by_run.items():
        since, until = min(step.created_at for step in answered), max(step.updated_at for step in answered)
        wanted = CertificateFilter(run=run, kind="answer", since=since, until=until + _SLACK_SECONDS)
        answers = display.checked(tx, certificates.search(tx, wanted, limit=_MOST_ANSWERS))
        every = display.all_named(tx, {step.certificate for step in answered if step.certificate})
        every |= {each.id: each for each in answers}
        every |= display.all_named(tx, {name for each in every.values() if (name := each.data.get("answers"))})
        for step in answered:
            own = {step.certificate, *(each.id for each in answers if _may_answer(each, step))}
            own |= {every[name].data.get("answers") for name in own if name}
            decided[step.id] |= {name: _decision(every[name]) for name in own if name and name in every}
    return {step: [found[name] for name in sorted(found)] for step, found in decided.items()}


def _may_answer(answer: ShownCertificate, step: StepRecord) -> bool:
    """A damaged answer names no step, so it is listed with each that was open at its time."""
    if answer.damage:
        return step.created_at <= answer.time <= step.updated_at + _SLACK_SECONDS
    return bool(answer.data.get("step") == step.id)


def _decision(certificate: ShownCertificate) -> StepDecision:
    return StepDecision(
        certificate=certificate.id,
        time=certificate.time,
        outcome=certificate.outcome,
        sentence=certificate.sentence,
        reviewer=certificate.data.get("reviewer"),
    )
