"""A running run is held by a lease in the store. A change of hands raises its epoch, which fences the last holder."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import bindparam, select, update

from cc2.errors import StoreError
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.run_tables import RUNS
from cc2.runtime.store.statements import Statement
from cc2.runtime.store.store import Store
from cc2.runtime.store.transactions import Transaction

from ..stored.rows import release_run, run_row, save_step, steps_in, withdraw_steps

POLL_SECONDS = 0.5

log = logging.getLogger("cc2")

_EXPIRED = Statement(select(RUNS.c.id).where(RUNS.c.live_thread.is_not(None), RUNS.c.lease_until < bindparam("now")))
_LIVE = Statement(select(RUNS.c.id, RUNS.c.state, RUNS.c.epoch).where(RUNS.c.live_thread.is_not(None)))
_STANDING = Statement(select(RUNS.c.id, RUNS.c.state, RUNS.c.epoch).where(RUNS.c.id == bindparam("run")))
_RENEW = Statement(
    update(RUNS)
    .where(RUNS.c.id == bindparam("run"), RUNS.c.epoch == bindparam("held"))
    .values(lease_until=bindparam("until"))
)


def mark_lost(store: Store) -> None:
    """Marks the runs whose leases have run out. It only reads, unless there are some."""
    with store.read() as tx:
        expired = tx.all(_EXPIRED, now=tx.now())
    for (run_id,) in expired:
        with store.write() as tx:
            current_row(tx, run_id)


def current_row(tx: Transaction, run_id: str) -> Any:
    """The run's row, locked, once an expired lease has been dealt with."""
    row = run_row(tx, run_id, lock=True)
    if row.lease_until is None or row.lease_until >= tx.now():
        return row
    lose(tx, row, f"its worker {row.worker} stopped answering")
    return run_row(tx, run_id)


def lose(tx: Transaction, row: Any, cause: str) -> None:
    """Takes the run from its holder. Nobody can tell whether its calls in flight took effect."""
    cut_off = steps_in(tx, row.id, "running")
    for step in cut_off:
        sentence = f"{step.tool} was cut off, so its outcome is unknown: {cause}"
        save_step(tx, step.changed(tx.now(), state="unknown", sentence=sentence))
    state, thread = ("cancelled", None) if row.state == "cancelling" else ("lost", row.live_thread)
    error = row.error if thread is None else cause
    release_run(tx, row.id, epoch=row.epoch, was=row.state, state=state, thread=thread, output=row.output, error=error)
    if thread is None:
        withdraw_steps(tx, row.id)
    certificates.append(
        tx,
        kind="run",
        outcome="lost",
        sentence=f"run {row.id} of {row.agent} was lost: {cause}",
        data={"unknown_outcomes": [step.id for step in cut_off]},
        agent=row.agent,
        revision=row.revision or None,
        generation=row.generation,
        run=row.id,
    )


_Key: TypeAlias = tuple[str, int | None]


class _Watch(NamedTuple):
    loop: asyncio.AbstractEventLoop
    tell: Callable[[str], object]


class Heartbeat:
    """Renews this process's leases, and brings news of what others did to its runs.

    It has a thread of its own, so that a tool which blocks the event loop does not lose its run.
    """

    def __init__(self, store: Store, lease_seconds: float) -> None:
        self._store = store
        self._lease_seconds = lease_seconds
        self._watched: dict[_Key, _Watch] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def deadline(self) -> float | None:
        """A store in memory dies with its only worker, so its leases never run out."""
        return None if self._store.kind == "memory" else self._store.now() + self._lease_seconds

    def watch(self, run_id: str, epoch: int | None, tell: Callable[[str], object]) -> None:
        """With an epoch, holds the lease and tells of a cancel or a loss. With none, tells when the run has ended."""
        with self._lock:
            self._watched[run_id, epoch] = _Watch(asyncio.get_running_loop(), tell)
            if self._thread is None:
                self._stopping.clear()
                self._thread = threading.Thread(target=self._beat, name="cc2-heartbeat", daemon=True)
                self._thread.start()

    def forget(self, run_id: str, epoch: int | None) -> None:
        with self._lock:
            self._watched.pop((run_id, epoch), None)

    async def stop(self) -> None:
        self._stopping.set()
        if (thread := self._thread) is not None:
            await asyncio.to_thread(thread.join)

    def _beat(self) -> None:
        renewed = time.monotonic()
        while watched := self._next_round():
            try:
                if time.monotonic() - renewed >= self._lease_seconds / 4:
                    self._renew(watched)
                    renewed = time.monotonic()
                self._bring_news(watched)
            except StoreError as error:
                log.warning("cannot renew the leases of this worker's runs: %s", error)
            except RuntimeError:
                # An event loop closed under its runs. The next round drops them.
                continue

    def _next_round(self) -> dict[_Key, _Watch]:
        stopping = self._stopping.wait(min(POLL_SECONDS, self._lease_seconds / 8))
        with self._lock:
            self._watched = {
                key: each for key, each in self._watched.items() if not (stopping or each.loop.is_closed())
            }
            if not self._watched:
                self._thread = None
            return dict(self._watched)

    def _renew(self, watched: dict[_Key, _Watch]) -> None:
        if held := sorted((run, epoch) for run, epoch in watched if epoch is not None):
            with self._store.write() as tx:
                tx.run_many(_RENEW, [{"run": run, "held": epoch, "until": self.deadline()} for run, epoch in held])

    def _bring_news(self, watched: dict[_Key, _Watch]) -> None:
        with self._store.read() as tx:
            live = {row.id: row for row in tx.all(_LIVE)}
            for (run_id, epoch), watch in watched.items():
                row = live.get(run_id)
                if epoch is None:
                    unchanged = row is not None
                else:
                    unchanged = row is not None and (row.epoch, row.state) == (epoch, "running")
                if not unchanged:
                    row = row or tx.one(_STANDING, run=run_id)
                    watch.loop.call_soon_threadsafe(watch.tell, "gone" if row is None else row.state)
