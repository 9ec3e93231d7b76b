"""Certificates as a reader wants them: a sentence, then each gate with the lines that decided it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cc2.compiler.model import codec
from cc2.compiler.prover import Proof, ProofLimits
from cc2.compiler.semantics import show_value
from cc2.runtime.gate import callers_in, readings_in, values_in
from cc2.runtime.registry import Delta, Registry
from cc2.runtime.review import ReplayedVerdict, VerdictReplayer
from cc2.runtime.store import CertificateFilter, ShownCertificate, Transaction, certificates, display, searching
from cc2.runtime.store.repositories import runs

from ..excerpts import Excerpt, around
from ..paging import PAGE_SIZE, Page

_MAX_QUOTED_RULES = 10
_MAX_READINGS = 20
_MAX_STORED_TEXT = 100_000
# A reader waits for this proof. Past the limit the page says that the replay is inconclusive.
_PAGE_LIMITS = ProofLimits(max_nodes=2_000_000, max_seconds=3)


@dataclass(frozen=True, slots=True, kw_only=True)
class CertificateSummary:
    """A certificate in a list.

    `agent` may name a coalition. `position` is its place in the hash chain, once it is sealed. If it was altered,
    its outcome is `damaged` or `missing`, and `damage` says how. `doubt` says why the chain cannot confirm it.
    """

    id: str
    time: float
    kind: str
    outcome: str
    sentence: str
    agent: str | None
    revision: str | None
    generation: int | None
    run: str | None
    rule: str | None
    position: int | None
    damage: str | None
    doubt: str | None


@dataclass(frozen=True, slots=True)
class CertificatePage(Page[CertificateSummary]):
    """A page of certificates.

    `searched_back_to` is a time if the search stopped there with the page not full; `next` then goes on from there.
    `unindexed` is how many certificates the text index still lacks, if that is why.
    """

    searched_back_to: float | None = None
    unindexed: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class CitedRule:
    """A rule that stood against a call, with its source lines. `effect` is deny or escalate."""

    text: str
    message: str | None
    effect: str
    why: str
    holder_kind: str | None
    holder: str | None
    source: Excerpt | None


@dataclass(frozen=True, slots=True, kw_only=True)
class GateDetail:
    """One gate of a verdict, with its deciding rules."""

    gate: str
    rung: str
    status: str
    rules: list[CitedRule]


@dataclass(frozen=True, slots=True, kw_only=True)
class PastReading:
    """Something that a verdict read of earlier calls, and its value as text."""

    text: str
    value: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CertificateDetail:
    """A certificate in full.

    `gates` and the `observed` rules that failed belong to a verdict on a call, `proof` to a verdict on a coalition,
    and `changes` (the first few) to a publish. `replay` is what `cc2 audit verify --replay` finds; a proof is replayed
    only if an older release made it. A damaged certificate has none of these and no `event`, only its `stored_text`.
    """

    summary: CertificateSummary
    gates: list[GateDetail]
    observed: list[CitedRule]
    readings: list[PastReading]
    proof: Proof | None
    changes: list[Delta]
    change_count: int
    related: list[CertificateSummary]
    digest: str
    event: dict[str, Any]
    thread: str | None = None
    replay: ReplayedVerdict | None = None
    stored_text: str | None = None


def summary(certificate: ShownCertificate) -> CertificateSummary:
    return CertificateSummary(**{name: getattr(certificate, name) for name in CertificateSummary.__dataclass_fields__})


def summaries(tx: Transaction, identifiers: Sequence[str]) -> list[CertificateSummary]:
    """One that should be there and is not is listed as missing, except that a store in memory forgets the oldest."""
    named = display.all_named(tx, identifiers).values()
    return [summary(each) for each in named if each.outcome != display.MISSING or tx.kind != "memory"]


def search(
    tx: Transaction,
    wanted: CertificateFilter,
    *,
    text: str | None = None,
    user: str | None = None,
    before: str | None = None,
    limit: int = PAGE_SIZE,
) -> CertificatePage:
    # Pages mark with an ellipsis where they have cut a text or an id short.
    text = text and (text.strip("…") or text)
    found = searching.find(tx, wanted, text=text, user=user, before=before, limit=limit)
    stopped_at = display.checked(tx, [found.stopped_at])[0].time if found.stopped_at else None
    items = [summary(each) for each in display.checked(tx, found.certificates)]
    return CertificatePage(items, found.next, stopped_at, found.unindexed)


def gates(tx: Transaction, data: Mapping[str, Any]) -> list[GateDetail]:
    """The gates of a verdict on a call, those that failed first."""
    if "proof" in data:
        return []
    rules, sources = data.get("rules", ())[:_MAX_QUOTED_RULES], data.get("sources", {})
    details = [
        GateDetail(**gate, rules=[_cited(tx, rule, sources) for rule in rules if rule["gate"] == gate["gate"]])
        for gate in data.get("gates", ())
    ]
    return sorted(details, key=lambda detail: (not detail.rules, detail.status == "passed"))


def readings(data: Mapping[str, Any], *, of_everything: bool = False) -> list[PastReading]:
    """The first few. Unlike the model, a person is shown what was read from other threads.

    They are of earlier calls or, `of_everything`, also of facts, totals and the run's input.
    """
    evidence = data.get("evidence", {})
    parts = (evidence, *(theirs for _, theirs in callers_in(evidence))) if evidence else ()
    if of_everything:
        every = [pair for part in parts for pair in values_in(part)]
    else:
        every = [(each.text, each.answer.value) for part in parts for each in readings_in(part)]
    shown = (PastReading(text=text, value="unknown" if value is None else show_value(value)) for text, value in every)
    return list(dict.fromkeys(shown))[:_MAX_READINGS]


def _related(tx: Transaction, data: Mapping[str, Any]) -> list[CertificateSummary]:
    """The proofs that a publish rested on, or the verdict that an answer was to."""
    return summaries(tx, [each for each in (data.get("answers"), *data.get("proofs", ())[:PAGE_SIZE]) if each])


def _cited(tx: Transaction, rule: Mapping[str, Any], sources: Mapping[str, str]) -> CitedRule:
    return CitedRule(
        text=rule["text"],
        message=rule.get("message"),
        effect=rule["effect"],
        why=rule["why"],
        holder_kind=rule.get("holder_kind"),
        holder=rule.get("holder"),
        source=around(tx, rule["file"], rule["line"], sources),
    )


def detail(registry: Registry, identifier: str) -> CertificateDetail:
    with registry.store.read() as tx:
        (certificate,) = display.checked(tx, [certificates.get(tx, identifier)])
        found = _detail(tx, certificate)
    if certificate.damage:
        return replace(found, event={}, stored_text=str(certificate.text)[:_MAX_STORED_TEXT])
    if "proof" in certificate.data and not certificate.of_first_edition:
        return found
    return replace(found, replay=VerdictReplayer(registry, _PAGE_LIMITS).replay(certificate))


def _detail(tx: Transaction, certificate: ShownCertificate) -> CertificateDetail:
    data = certificate.data
    changes = data.get("changes", ())
    return CertificateDetail(
        summary=summary(certificate),
        gates=gates(tx, data),
        observed=[_cited(tx, rule, data["sources"]) for rule in data.get("observed", ())[:_MAX_QUOTED_RULES]],
        readings=readings(data),
        proof=codec.decode(Proof, data["proof"]) if "proof" in data else None,
        changes=[Delta(**{name: each[name] for name in Delta.__dataclass_fields__}) for each in changes[:PAGE_SIZE]],
        change_count=len(changes),
        related=_related(tx, data),
        thread=run.thread if certificate.run and (run := runs.find(tx, certificate.run)) else None,
        digest=certificate.digest,
        event=certificate.event,
    )
