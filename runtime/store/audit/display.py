"""Reads certificates for showing to a person. Each is checked first, and one that is damaged gives no content.

The check is local: a certificate against its digest, its columns and its neighbours in the chain. Only verifying
against a head that was kept elsewhere finds a chain that was rewritten from some point to its end.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from .. import hashing
from ..repositories import certificates as repository
from ..repositories.certificates import LinkRow
from ..transactions import Transaction
from .certificates import Certificate
from .verification import edited, edits_in

DAMAGED, MISSING = "damaged", "missing"
_LATEST_TIME = 250_000_000_000
_FIELDS = [each.name for each in fields(Certificate)]


@dataclass(frozen=True)
class ShownCertificate(Certificate):
    """A certificate that any page may show.

    `damage` says how it was altered. Its outcome is then `damaged` or `missing`, its sentence says so, and its event
    and data are empty. `doubt` says why its neighbours in the chain cannot confirm one that is whole in itself.
    """

    damage: str | None = None
    doubt: str | None = None

    @cached_property
    def event(self) -> dict[str, Any]:
        return {"data": {}} if self.damage else super().event

    @property
    def warning(self) -> str | None:
        """What to tell someone who is about to rely on it, after the words "its certificate"."""
        if self.damage:
            return f"{'is missing' if self.outcome == MISSING else 'was altered or damaged'}: {self.damage}"
        return self.doubt and f"cannot be confirmed: {self.doubt}"

    @property
    def sentence(self) -> str:
        if self.outcome == MISSING:
            return f"The certificate {self.id} is missing: {self.damage}"
        return f"This certificate was altered or damaged: {self.damage}" if self.damage else super().sentence


def named(tx: Transaction, identifier: str) -> ShownCertificate:
    """A certificate that a step, a generation or another certificate names, and that should therefore be there."""
    return all_named(tx, [identifier])[identifier]


def all_named(tx: Transaction, identifiers: Collection[str]) -> dict[str, ShownCertificate]:
    """As `named`, for a page of them in a few statements."""
    rows = repository.find_all(tx, identifiers)
    found = {each.id: each for each in checked(tx, [Certificate(*row) for row in rows])}
    return {each: found.get(each) or _missing(tx, each) for each in identifiers}


def checked(tx: Transaction, certificates: Sequence[Certificate]) -> list[ShownCertificate]:
    edits = edits_in(tx, certificates)
    placed = [each.position for each in certificates if isinstance(each.position, int) and 0 < each.position < 2**62]
    links = repository.links(tx, {position + step for position in placed for step in (-2, -1, 1, 2)}.union(placed))
    shown = []
    for each in certificates:
        damage, doubt = (edits[each.id], None) if each.id in edits else _in_the_chain(tx, each, links)
        values = _harmless_columns(each) if damage else {name: getattr(each, name) for name in _FIELDS}
        shown.append(ShownCertificate(**values, damage=damage, doubt=doubt))
    return shown


def intact(tx: Transaction, certificates: Sequence[Certificate]) -> list[Certificate]:
    """Those that no page would show as damaged."""
    return [each for each, shown in zip(certificates, checked(tx, certificates), strict=True) if not shown.damage]


def _in_the_chain(tx: Transaction, it: Certificate, links: Mapping[int, LinkRow]) -> tuple[str | None, str | None]:
    """The damage and the doubt that its neighbours show."""
    if it.position is None and tx.kind == "postgresql":
        return None, None
    if it.position is None or it.position not in links:
        return "it has no place in the chain", None
    position = it.position
    if position > 1 and position - 1 not in links:
        # A store in memory drops its oldest certificates.
        return None, None if tx.kind == "memory" else "the one before it in the chain is missing"
    if not _follows(links, position):
        return "its digest does not give its link in the chain, so it or the one before it was rewritten", None
    if position + 1 in links and not _follows(links, position + 1):
        if _is_disowned(tx, it, links[position + 1].id):
            return "the next certificate of its thread names another digest for it", None
        return None, "the next one in the chain does not follow from it, so one of the two was rewritten"
    return None, None


def _follows(links: Mapping[int, LinkRow], position: int) -> bool:
    """Whether the link follows from the one before, as that is stored or as it should be."""

    def stored(at: int) -> str:
        return str(links[at].link) if at in links else hashing.GENESIS

    earlier = [stored(position - 1)]
    if position - 1 in links:
        earlier.append(hashing.next_link(stored(position - 2), str(links[position - 1].digest)))
    return any(links[position].link == hashing.next_link(link, str(links[position].digest)) for link in earlier)


def _is_disowned(tx: Transaction, it: Certificate, successor: str) -> bool:
    row = repository.find(tx, str(successor))
    if row is None or edited(following := Certificate(*row)):
        return False
    identifier, _, digest = str(following.event.get("cc2follows")).partition(":")
    return identifier == it.id and digest != it.digest


def _harmless_columns(it: Certificate) -> dict[str, Any]:
    """SQLite lets any column hold a value of any type."""
    values = {name: getattr(it, name) for name in _FIELDS}
    for name, value in values.items():
        if name in ("position", "generation"):
            values[name] = value if isinstance(value, int) and value > 0 else None
        elif name == "time":
            values[name] = value if isinstance(value, float) and 0 <= value < _LATEST_TIME else 0.0
        elif isinstance(value, bytes):
            values[name] = value.decode(errors="backslashreplace")
    return values | {"outcome": DAMAGED}


def _missing(tx: Transaction, identifier: str) -> ShownCertificate:
    why = "a store in memory keeps only the latest" if tx.kind == "memory" else "it was removed from the store"
    known = {"id": identifier, "time": 0.0, "kind": "", "outcome": MISSING, "digest": "", "text": ""}
    values: dict[str, Any] = dict.fromkeys(_FIELDS) | known
    return ShownCertificate(**values, damage=why)
