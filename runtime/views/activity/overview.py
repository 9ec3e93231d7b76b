"""The dashboard's overview: what waits, what runs and what was denied."""

from dataclasses import dataclass

from cc2.runtime.calls import StepRecord
from cc2.runtime.registry import Registry, history, revocations
from cc2.runtime.runs import Run, reads
from cc2.runtime.store import Certificate, CertificateFilter, Transaction, certificates, display
from cc2.runtime.store.repositories import workers

RECENT_DENIALS = 200
_SHOWN = 8


@dataclass(frozen=True, slots=True)
class StoreStatus:
    """The current generation and the number of waiting calls, which every page shows."""

    generation: int
    waiting: int


@dataclass(frozen=True, slots=True)
class Denials:
    """The recent denials by one rule. `agent` is one of the `agents` denied, and `latest` the last certificate."""

    rule: str | None
    denied: int
    agents: int
    agent: str
    latest: str
    time: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Overview:
    """The overview page. `waiting` and `live` hold the first few; the counts are of all."""

    generation: history.GenerationRecord | None
    waiting_count: int
    waiting: list[StepRecord]
    live_counts: dict[str, int]
    live: list[Run]
    draining: list[int]
    denials: list[Denials]
    revoked: list[revocations.Revocation]
    workers: list[workers.WorkerRow]


def status(tx: Transaction, registry: Registry) -> StoreStatus:
    return StoreStatus(registry.current(tx), reads.waiting_count(tx))


def overview(tx: Transaction, registry: Registry) -> Overview:
    current = registry.current(tx)
    return Overview(
        generation=history.generation(tx, current) if current else None,
        waiting_count=reads.waiting_count(tx),
        waiting=reads.waiting(tx, limit=_SHOWN),
        live_counts=reads.live_counts(tx),
        live=reads.runs(tx, state="live", limit=_SHOWN),
        draining=sorted(number for number in reads.holders(tx) if 0 < number < current),
        denials=_denials(tx),
        revoked=revocations.active(tx),
        workers=workers.live(tx),
    )


def _denials(tx: Transaction) -> list[Denials]:
    """The rule that denied last comes first."""
    by_rule: dict[str | None, list[Certificate]] = {}
    for each in display.checked(tx, certificates.search(tx, CertificateFilter(outcome="deny"), limit=RECENT_DENIALS)):
        if not each.damage:
            by_rule.setdefault(each.rule, []).append(each)
    return [
        Denials(rule, len(found), len({each.agent for each in found}), found[0].agent or "", found[0].id, found[0].time)
        for rule, found in list(by_rule.items())[:_SHOWN]
    ]
