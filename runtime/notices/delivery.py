"""Sends a store's notices until each destination has accepted them. Any number of processes may do so at once."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Self

from cc2.errors import Cc2Error, NotFound

from ..runs import mark_lost, notice_of, notice_of_loss, reads
from ..store import Store, Transaction
from ..store.repositories import notices, runs
from ..store.repositories.notices import Delivery, NoticeRow
from .destinations import TIMEOUT_SECONDS, Destination, NotDelivered, destination_for
from .messages import message_for

POLL_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
# An attempt whose process has died is made again after this long.
ATTEMPT_SECONDS = 3 * TIMEOUT_SECONDS
# A destination that no process has been given for this long is dropped, with what it is owed.
KEPT_SECONDS = 30 * 86_400

_SEEN_EVERY_SECONDS = 3_600
_LAST_ATTEMPTS_SECONDS = 3
_BATCH = 500

log = logging.getLogger("cc2")


class Notifier:
    """Delivers notices while it is entered, on a thread for each URL, so that none holds up another or any call.

    `dashboard` is the address that links begin with. With no URL it does nothing.
    """

    def __init__(self, store: Store, urls: Sequence[str], *, dashboard: str, with_arguments: bool = False) -> None:
        self._store, self._dashboard, self._with_arguments = store, dashboard.rstrip("/"), with_arguments
        self._destinations = [destination_for(url, number, store) for number, url in enumerate(urls, 1)]
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._serve, args=[each], name="cc2-notices", daemon=True)
            for each in self._destinations
        ]

    def __enter__(self) -> Self:
        for destination, thread in zip(self._destinations, self._threads, strict=True):
            self._register(destination)
            thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        """Each thread gets a moment for what is due. The rest stays in the store."""
        self._stopping.set()
        deadline = time.monotonic() + _LAST_ATTEMPTS_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _serve(self, destination: Destination) -> None:
        seen_at, problem = time.monotonic(), None
        while not self._store.closed:
            is_last = self._stopping.is_set()
            try:
                if time.monotonic() - seen_at > _SEEN_EVERY_SECONDS:
                    self._register(destination)
                    seen_at = time.monotonic()
                # Nothing else in a gateway looks for a call that is overdue, or a run whose worker has died.
                mark_lost(self._store)
                self._hand_out()
                while self._attempt(destination):
                    if problem is not None:
                        log.warning("notices reach %s again", destination.name)
                    problem = None
            except Exception as error:
                # Another library's error may quote the URL.
                cause = str(error) if isinstance(error, NotDelivered | Cc2Error) else type(error).__name__
                if cause != problem:
                    log.warning("cannot notify %s, and will keep trying: %s", destination.name, cause)
                problem = cause
            if is_last:
                return
            self._stopping.wait(POLL_SECONDS)

    def _register(self, destination: Destination) -> None:
        """A destination that is new is told of what is open now, and not of all that has ever happened."""
        self._hand_out()
        identity = destination.id
        with self._store.write() as tx:
            tx.lock(notices.LOCK)
            if identity not in notices.destinations(tx):
                notices.queue(tx, identity, _of_what_is_open(tx))
            notices.see(tx, identity)
            notices.drop_unseen(tx, tx.now() - KEPT_SECONDS)

    def _hand_out(self) -> None:
        while True:
            with self._store.lookup() as tx:
                if not notices.new(tx, limit=1):
                    return
            with self._store.write() as tx:
                tx.lock(notices.LOCK)
                notices.hand_out(tx, notices.new(tx, limit=_BATCH))

    def _attempt(self, destination: Destination) -> bool:
        """Sends one notice, and says whether any was due. No transaction is open while it is sent."""
        with self._store.lookup() as tx:
            if (due := notices.next_due(tx, destination.id)) is None:
                return False
        delivery = due._replace(attempts=due.attempts + 1)
        with self._store.write() as tx:
            if not notices.postpone(tx, due, ATTEMPT_SECONDS, attempts=delivery.attempts):
                return True
        try:
            self._send(destination, delivery)
        except Exception:
            # It goes behind the others, so that one which is always refused blocks none.
            with self._store.write() as tx:
                notices.postpone(tx, delivery, _pause_after(delivery.attempts), attempts=delivery.attempts)
            raise
        with self._store.write() as tx:
            notices.delivered(tx, delivery)
        return True

    def _send(self, destination: Destination, delivery: Delivery) -> None:
        try:
            with self._store.read() as tx:
                message = message_for(tx, delivery.notice, self._dashboard, with_arguments=self._with_arguments)
        except NotFound:
            # What it was about has been deleted.
            return
        destination.send(message)


def _of_what_is_open(tx: Transaction) -> list[NoticeRow]:
    lost = (row for row in runs.live_statuses(tx) if row.state == "lost")
    losses = (notice_of_loss(row.id, row.epoch, runs.get(tx, row.id).updated_at) for row in lost)
    return [*map(notice_of, reads.waiting(tx, limit=None)), *losses]


def _pause_after(failures: int) -> float:
    return min(POLL_SECONDS * 1.5 ** min(failures, 20), LONGEST_PAUSE_SECONDS)
