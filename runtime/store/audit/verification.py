"""Verifying the hash chain of certificates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from .. import hashing
from ..repositories import certificates as repository
from ..transactions import Transaction, TransactionSource
from . import canonical, chain
from .certificates import ERASURES, Certificate, indexed_columns

MAX_FAULTS = 20
_BATCH = 500
_ABOUT = ("outcome", "agent", "revision", "generation", "run", "rule")


@dataclass(frozen=True, slots=True)
class ChainFault:
    """A sign of tampering, with the place and id of the certificate concerned if they are known."""

    message: str
    position: int | None = None
    certificate: str | None = None


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of verifying the chain. `faults` holds the first few, in the chain's order."""

    checked: int
    head: str | None
    faults: tuple[ChainFault, ...]
    erased: int = 0

    @property
    def ok(self) -> bool:
        return not self.faults


def batches(store: TransactionSource, *, after: int = 0) -> Iterator[list[Certificate]]:
    """The chain as it stands now, oldest first. No transaction stays open between batches."""
    chain.seal(store)
    with store.read() as tx:
        through = chain.state(tx).length
    while True:
        with store.read() as tx:
            batch = [Certificate(*row) for row in repository.sealed(tx, after=after, through=through, limit=_BATCH)]
        if not batch:
            return
        yield batch
        after = batch[-1].position or through


def verify(
    store: TransactionSource, *, head: str | None = None, after: int = 0, progress: Callable[[int], None] | None = None
) -> Verification:
    """Hashes everything again, or what is `after` a position. `progress` is told how many have been checked.

    Only a `head` kept from an earlier check can show that the tail was cut off.
    """
    with store.read() as tx:
        start = repository.links(tx, [after]).get(after) if after else None
    faults: list[ChainFault] = []
    checked, erased, position, link = (
        0,
        0,
        max(0, after - (start is None)),
        str(start.link) if start else hashing.GENESIS,
    )
    head_seen = head is None
    for batch in batches(store, after=after):
        with store.read() as tx:
            intact, edits = [], edits_in(tx, batch)
        for certificate in batch:
            if fault := edits.get(certificate.id):
                faults.append(ChainFault(f"was edited: {fault}", certificate.position, str(certificate.id)))
            else:
                intact.append(certificate)
                erased += certificate.erased_by is not None
            # A store in memory drops its oldest certificates, so its chain starts wherever it now does.
            if (checked or store.kind != "memory") and (fault := _misplaced(certificate, position, link)):
                faults.append(ChainFault(fault, certificate.position, str(certificate.id)))
            checked, position, link = checked + 1, certificate.position or 0, str(certificate.link)
            head_seen = head_seen or link == head
        if store.kind != "memory":
            faults += _broken_threads(store, intact)
        del faults[MAX_FAULTS:]
        if progress:
            progress(checked)
    faults += _outside_the_chain(store)
    if not head_seen:
        faults.append(ChainFault(f"the head {head} is not in the chain: its tail was cut off, or it was rewritten"))
    return Verification(checked, link if checked else None, tuple(faults), erased)


def edits_in(tx: Transaction, certificates: Sequence[Certificate]) -> dict[str, str]:
    """How each of the certificates that was tampered with is known to be, by id."""
    edits = {each.id: fault for each in certificates if (fault := edited(each))}
    erased = [(each, erasure) for each in certificates if each.id not in edits and (erasure := each.erased_by)]
    listed = {erasure: _listed_by(tx, erasure) for erasure in {erasure for _, erasure in erased}}
    for each, erasure in erased:
        if each.id not in listed[erasure]:
            edits[each.id] = "it was blanked, and no certificate of an erasure covers it"
        elif listed[erasure][each.id] is None:
            edits[each.id] = f"the erasure {erasure} found it so"
        elif listed[erasure][each.id] != hashing.digest(each.text):
            edits[each.id] = f"it is not what the erasure {erasure} left of it"
    return edits


def _listed_by(tx: Transaction, erasure: str) -> Mapping[str, str | None]:
    """The digest of what an erasure left of each certificate. One that is missing or edited vouches for none."""
    if (row := repository.find(tx, erasure)) is None or row.kind not in ERASURES:
        return {}
    certificate = Certificate(*row)
    return {} if edited(certificate) or certificate.erased_by else certificate.data.get("erased", {})


def _claims_erasure(certificate: Certificate) -> bool:
    try:
        return certificate.erased_by is not None
    except (ValueError, TypeError, RecursionError):
        return False


def edited(certificate: Certificate) -> str | None:
    """How the certificate disagrees with its own digest or event, or None. Only `edits_in` can check an erased one."""
    if not isinstance(certificate.text, str) or (
        hashing.digest(certificate.text) != certificate.digest and not _claims_erasure(certificate)
    ):
        return "the event does not match its digest"
    try:
        event = certificate.event
        about = {name: canonical.restored(event["data"][name]) for name in _ABOUT}
        expected = indexed_columns(event["type"].removeprefix("cc2."), about)
        expected |= {"id": event["id"], "time": datetime.fromisoformat(event["time"]).timestamp()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return "it is not a cc2 event"
    differing = [name for name, value in expected.items() if getattr(certificate, name) != value]
    return f"its column {differing[0]} does not match the event" if differing else None


def _misplaced(certificate: Certificate, position: int, link: str) -> str | None:
    if certificate.position != position + 1:
        return f"follows a gap: the certificate at position {position + 1} was removed"
    if certificate.link != hashing.next_link(link, str(certificate.digest)):
        return "does not follow from the one before: a certificate was edited, removed or reordered here"
    return None


def _broken_threads(store: TransactionSource, batch: Sequence[Certificate]) -> Iterator[ChainFault]:
    """A thread's own links cover the moments before PostgreSQL's certificates are sealed."""
    following = [(each, each.event["cc2follows"].partition(":")) for each in batch if "cc2follows" in each.event]
    if not following:
        return
    with store.read() as tx:
        digests = repository.digests(tx, [earlier for _, (earlier, _, _) in following])
    for certificate, (earlier, _, digest) in following:
        if digests.get(earlier) != digest:
            fate = "edited" if earlier in digests else "removed"
            yield ChainFault(f"follows {earlier} in its thread, which was {fate}", certificate.position, certificate.id)


def _outside_the_chain(store: TransactionSource) -> list[ChainFault]:
    if store.kind == "memory":
        return []
    with store.read() as tx:
        strays = repository.count_out_of_range(tx) + (repository.count_unsealed(tx) if store.kind == "sqlite" else 0)
        faults = [
            ChainFault(f"was removed: generation {number} names it", None, certificate)
            for number, certificate in repository.missing_of_generations(tx, limit=MAX_FAULTS).items()
        ]
    return [*faults, ChainFault(f"certificates that have no place in the chain: {strays}")] if strays else faults
