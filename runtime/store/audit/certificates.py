"""Certificates: CloudEvents 1.0 events that record each verdict and each operator's action."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from cc2.errors import NotFound

from .. import hashing
from ..fenced_write import FencedWrite
from ..repositories import certificate_search, shown_names
from ..repositories import certificates as repository
from ..repositories.certificate_search import Alternative, Criteria
from ..statements import storable_text
from ..transactions import Transaction
from . import canonical

EVENT_FORMAT = 1
# Goes up whenever a release can judge the same evidence or program otherwise. See review/corrections.py.
RULES_EDITION = 2
# PostgreSQL refuses an index entry of more than about 2,700 bytes. The event keeps the whole value.
INDEXED_CHARACTERS = 200
# The kinds of certificate that list, in `erased`, the certificates that they erase.
ERASURES = ("erase", "prune")
_OUTCOME_WORDS = {"allowed": "allow", "denied": "deny", "escalated": "escalate"}


class IssuedCertificate(NamedTuple):
    """A new certificate, ready to store. The next certificate of its thread passes `reference` as `follows`."""

    id: str
    reference: str
    row: dict[str, Any]


@dataclass(frozen=True)
class Certificate:
    """A stored certificate. `text` is the event as hashed. `position` and `link` are None until it is sealed."""

    id: str
    position: int | None
    time: float
    kind: str
    outcome: str
    agent: str | None
    revision: str | None
    generation: int | None
    run: str | None
    rule: str | None
    digest: str
    link: str | None
    text: str

    @cached_property
    def event(self) -> dict[str, Any]:
        """Plain JSON, fit to send anywhere."""
        event: dict[str, Any] = json.loads(self.text)
        return event

    @cached_property
    def data(self) -> dict[str, Any]:
        """The event's data as it was given, NaN and all."""
        data: dict[str, Any] = canonical.restored(self.event["data"])
        return data

    @property
    def of_first_edition(self) -> bool:
        """Whether it was judged by the first edition of the rules, whose certificates name none."""
        return "cc2edition" not in self.event

    @property
    def erased_by(self) -> str | None:
        """The id of the certificate that erased it, whole or in part. `text` is then what remains."""
        return str(self.event["cc2erased"]) if "cc2erased" in self.event else None

    @property
    def erased(self) -> bool:
        """Whether all of its users' data is gone."""
        return self.erased_by is not None and "evidence_erased" not in self.event["data"]

    @property
    def sentence(self) -> str:
        return str(self.data["sentence"])


@dataclass(frozen=True, slots=True, kw_only=True)
class CertificateFilter:
    """The wanted columns of certificates. `since` is included and `until` is not.

    `agent` may be written `support@1`, and `run` as its last eight digits. The outcome `deny` takes in a person's
    denials. Those are stored as `refused`, which finds them only together with the kind `answer`.
    """

    agent: str | None = None
    revision: str | None = None
    outcome: str | None = None
    rule: str | None = None
    run: str | None = None
    kind: str | None = None
    since: float | None = None
    until: float | None = None
    generation: int | None = None


def append(tx: Transaction, *, time: float | None = None, **content: Any) -> IssuedCertificate:
    """Issues a certificate, and stores it with the transaction."""
    issued = issue(tx.now() if time is None else time, **content)
    repository.insert(tx, issued.row)
    return issued


def append_to(write: FencedWrite, issued: IssuedCertificate) -> None:
    """Stores an issued certificate with the write, if its fence matches."""
    repository.insert_with(write, issued.row)


def issue(
    time: float,
    *,
    kind: str,
    outcome: str,
    sentence: str,
    data: Mapping[str, Any] | None = None,
    agent: str | None = None,
    revision: str | None = None,
    generation: int | None = None,
    run: str | None = None,
    rule: str | None = None,
    follows: str | None = None,
    portable: Mapping[str, Any] | None = None,
    identifier: str | None = None,
) -> IssuedCertificate:
    """Builds a certificate without storing it. `portable` is more data, already in `canonical.portable`'s form."""
    microseconds, random = round(time * 1e6), os.urandom(20).hex()
    identifier = identifier or _first_id_at(microseconds) + random[:8]
    about = {
        "outcome": outcome,
        "agent": agent,
        "revision": revision,
        "generation": generation,
        "run": run,
        "rule": rule,
    }
    content = canonical.portable({**(data or {}), **about, "sentence": storable_text(sentence)})
    content.update(portable or ())
    event = {
        "specversion": "1.0",
        "id": identifier,
        "source": "urn:cc2",
        "type": f"cc2.{kind}",
        "time": f"{_second(microseconds // 10**6)}.{microseconds % 10**6:06}+00:00",
        "datacontenttype": "application/json",
        "cc2format": EVENT_FORMAT,
        "cc2edition": RULES_EDITION,
        "cc2salt": random[8:],
        "data": content,
    }
    if agent:
        event["subject"] = storable_text(agent)
    if follows:
        event["cc2follows"] = follows
    text = canonical.dumps(event)
    digest = hashing.digest(text)
    row = {
        "id": identifier,
        "time": microseconds / 1e6,
        "digest": digest,
        "event": text,
        **indexed_columns(kind, about),
    }
    return IssuedCertificate(identifier, f"{identifier}:{digest}", row)


def new_id(time: float) -> str:
    """For a certificate that others must name before it can be issued at that time."""
    return _first_id_at(round(time * 1e6)) + os.urandom(4).hex()


def indexed_columns(kind: str, data: Mapping[str, Any]) -> dict[str, Any]:
    columns = {"kind": kind, "generation": data["generation"]}
    for name in ("outcome", "agent", "revision", "run", "rule"):
        columns[name] = None if data[name] is None else _indexed(data[name])
    return columns


def get(tx: Transaction, identifier: str) -> Certificate:
    if row := repository.find(tx, identifier):
        return Certificate(*row)
    raise NotFound(f"there is no certificate {identifier}: the id is wrong, or it is missing from the store")


def search(
    tx: Transaction, wanted: CertificateFilter, *, before: str | None = None, limit: int = 50
) -> list[Certificate]:
    """Newest first, and unchecked. For the next page, pass the last id as `before`. `searching.py` also finds text."""
    criteria = criteria_of(tx, wanted).before(before)
    return [Certificate(*row) for row in certificate_search.newest(tx, criteria, limit=limit)]


def criteria_of(tx: Transaction, wanted: CertificateFilter) -> Criteria:
    agent, revision = shown_names.pin(tx, wanted.agent, wanted.revision)
    outcome = wanted.outcome and _OUTCOME_WORDS.get(wanted.outcome.lower(), wanted.outcome.lower())
    given = {"agent": agent, "revision": revision, "outcome": outcome, "rule": wanted.rule, "kind": wanted.kind}
    equal: dict[str, str | int] = {name: _indexed(value) for name, value in given.items() if value is not None}
    if wanted.generation is not None:
        # A number that the column cannot hold matches nothing.
        equal["generation"] = wanted.generation if 0 <= wanted.generation < 2**31 else -1
    alternatives = [Alternative(equal, "answer" if outcome == "refused" and wanted.kind is None else None)]
    if outcome == "deny" and wanted.kind in (None, "answer"):
        alternatives.append(Alternative(equal | {"kind": "answer", "outcome": "refused"}))
    if wanted.run is not None:
        runs = shown_names.run_ids(tx, _indexed(wanted.run))
        alternatives = [each._replace(equal={**each.equal, "run": run}) for each in alternatives for run in runs]
    since, until = (None if time is None else _first_id_at(round(time * 1e6)) for time in (wanted.since, wanted.until))
    return Criteria(alternatives, since, until)


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


def _first_id_at(microseconds: int) -> str:
    return f"cert_{min(max(microseconds, 0), 16**13 - 1):013x}"


def _indexed(text: str) -> str:
    return storable_text(text[:INDEXED_CHARACTERS])
