"""The SQL of notices, an outbox.

Any process adds a notice, in the transaction that causes it. One that was given `--notify` turns each into a delivery
for every destination, and deletes a delivery once it has been accepted.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import and_, bindparam, delete, literal_column, select, update

from ..fenced_write import FencedWrite
from ..statements import insert_missing, select_fields, upsert_row
from ..tables import DELIVERIES, DESTINATIONS, NOTICES, WEBHOOK_SECRET
from ..transactions import Transaction

# Held by whoever hands out notices or changes the destinations.
LOCK = "notices"


class NoticeRow(NamedTuple):
    """Something to announce. `kind` is `call.waiting`, `call.unknown` or `run.lost`."""

    id: str
    time: float
    kind: str
    run: str
    step: str | None


class Delivery(NamedTuple):
    """A notice that one destination has yet to accept, and how many attempts have been begun."""

    destination: str
    notice: NoticeRow
    attempts: int


_delivery = DELIVERIES.c
_ADD = insert_missing(NOTICES)
_NEW = select_fields(NoticeRow, NOTICES).limit(bindparam("limit"))
_FORGET = delete(NOTICES).where(NOTICES.c.id.in_(bindparam("ids", expanding=True)))
_DESTINATIONS = select(DESTINATIONS.c.id)
_SEE = upsert_row(DESTINATIONS)
_IS_UNSEEN = DESTINATIONS.c.seen_at < bindparam("before")
_DROP_UNSEEN = (
    delete(DELIVERIES).where(_delivery.destination.in_(_DESTINATIONS.where(_IS_UNSEEN))),
    delete(DESTINATIONS).where(_IS_UNSEEN),
)
_QUEUE = insert_missing(DELIVERIES)
_NEXT = (
    select_fields(NoticeRow, DELIVERIES)
    .add_columns(_delivery.attempts)
    .where(_delivery.destination == bindparam("to"), _delivery.due_at <= bindparam("now"))
    .order_by(_delivery.due_at)
    .limit(literal_column("1"))
)
_IS_THE_DELIVERY = and_(_delivery.destination == bindparam("to"), _delivery.id == bindparam("notice"))
_POSTPONE = (
    update(DELIVERIES)
    .where(_IS_THE_DELIVERY, _delivery.attempts == bindparam("was"))
    .values(attempts=bindparam("begun"), due_at=bindparam("until"))
)
_DELIVERED = delete(DELIVERIES).where(_IS_THE_DELIVERY)
_SECRET = select(WEBHOOK_SECRET.c.secret)
_KEEP_SECRET = insert_missing(WEBHOOK_SECRET)


def add(tx: Transaction, notice: NoticeRow) -> None:
    tx.queue(_ADD, **notice._asdict())


def add_with(write: FencedWrite, notice: NoticeRow) -> None:
    write.add(_ADD, notice._asdict())


def new(tx: Transaction, *, limit: int) -> list[NoticeRow]:
    """Some of the notices that have not been handed out."""
    return tx.rows(NoticeRow, _NEW, limit=limit)


def hand_out(tx: Transaction, notices: Sequence[NoticeRow]) -> None:
    for destination in destinations(tx):
        queue(tx, destination, notices)
    tx.run(_FORGET, ids=[notice.id for notice in notices])


def destinations(tx: Transaction) -> list[str]:
    return tx.values(_DESTINATIONS)


def see(tx: Transaction, destination: str) -> None:
    tx.run(_SEE, id=destination, seen_at=tx.now())


def drop_unseen(tx: Transaction, before: float) -> None:
    for statement in _DROP_UNSEEN:
        tx.run(statement, before=before)


def queue(tx: Transaction, destination: str, notices: Iterable[NoticeRow]) -> None:
    rows = [{**each._asdict(), "destination": destination, "attempts": 0, "due_at": each.time} for each in notices]
    tx.run_many(_QUEUE, rows)


def next_due(tx: Transaction, destination: str) -> Delivery | None:
    row = tx.one(_NEXT, to=destination, now=tx.now())
    return None if row is None else Delivery(destination, NoticeRow(*row[:-1]), row[-1])


def postpone(tx: Transaction, delivery: Delivery, seconds: float, *, attempts: int) -> bool:
    """False if another process has begun an attempt since the delivery was read."""
    named = {"to": delivery.destination, "notice": delivery.notice.id, "was": delivery.attempts}
    return bool(tx.run(_POSTPONE, **named, begun=attempts, until=tx.now() + seconds))


def delivered(tx: Transaction, delivery: Delivery) -> None:
    tx.run(_DELIVERED, to=delivery.destination, notice=delivery.notice.id)


def webhook_secret(tx: Transaction, unless_stored: str) -> str:
    tx.run(_KEEP_SECRET, id=1, secret=unless_stored)
    return str(tx.value(_SECRET))
