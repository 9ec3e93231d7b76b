"""Renews a worker's leases, and polls the store for what other processes have done to its runs."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias, TypeVar

from cc2.errors import StoreError
from cc2.runtime.forks import after_fork
from cc2.runtime.store import Store
from cc2.runtime.store.repositories import runs

T = TypeVar("T")

POLL_SECONDS = 0.5
RETRY_SECONDS = 0.25

log = logging.getLogger("cc2")


class _Watch(NamedTuple):
    run_id: str
    # The epoch at which this worker holds the run, if it does.
    epoch: int | None
    loop: asyncio.AbstractEventLoop


_Watched: TypeAlias = dict[_Watch, Callable[[str], object]]


class Heartbeat:
    """The background thread that keeps one harness's leases. It runs only while there is a run to watch.

    It is a thread and not a task, so that a tool which blocks the event loop does not lose its run.
    """

    def __init__(self, store: Store, lease_seconds: float) -> None:
        self._store = store
        self._lease_seconds = lease_seconds
        self._reset()
        after_fork(self, Heartbeat._reset)

    def _reset(self) -> None:
        """A forked child has no thread yet, and must not renew its parent's leases."""
        self._watched: _Watched = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def deadline(self) -> float | None:
        """When a lease taken now runs out. A store in memory dies with its only worker, so its leases never do."""
        return None if self._store.kind == "memory" else self._store.now() + self._lease_seconds

    def watch(self, run_id: str, epoch: int | None, on_state_change: Callable[[str], object]) -> None:
        """Calls `on_state_change` on the running event loop, with the run's new state.

        With an epoch, it renews the lease, and reports a cancel or a loss. With None, it reports the run's end.
        """
        with self._lock:
            self._watched[_Watch(run_id, epoch, asyncio.get_running_loop())] = on_state_change
            if self._thread is None:
                self._stopping.clear()
                self._thread = threading.Thread(target=self._poll, name="cc2-heartbeat", daemon=True)
                self._thread.start()

    def unwatch(self, run_id: str, epoch: int | None) -> None:
        with self._lock:
            self._watched.pop(_Watch(run_id, epoch, asyncio.get_running_loop()), None)

    async def stop(self) -> None:
        self._stopping.set()
        if (thread := self._thread) is not None:
            await asyncio.to_thread(thread.join)

    async def retry(self, attempt: Callable[[bool], Awaitable[T]], *, until: float | None = None) -> T:
        """Retries work on PostgreSQL for a third of a lease, which outlasts a restart of the server.

        `attempt` is passed True on a retry, since the attempt that failed may have been committed all the same.
        `until` is another time at which to give up, by `time.monotonic`.
        """
        retrying = False
        while True:
            try:
                return await attempt(retrying)
            except StoreError:
                retrying, until = True, until or self.retry_deadline()
                if self._store.kind != "postgresql" or time.monotonic() > until:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    def retry_deadline(self) -> float:
        return time.monotonic() + self._lease_seconds / 3

    def _poll(self) -> None:
        renewed = time.monotonic()
        while watched := self._wait_for_next_poll():
            try:
                if time.monotonic() - renewed >= self._lease_seconds / 4:
                    self._renew(watched)
                    renewed = time.monotonic()
                self._report_changes(watched)
            except StoreError as error:
                log.warning("cannot renew the leases of this worker's runs: %s", error)
            except RuntimeError:
                # An event loop closed under its runs. The next poll drops them.
                continue

    def _wait_for_next_poll(self) -> _Watched:
        """Returns what is watched. With nothing, the thread must end."""
        stopping = self._stopping.wait(min(POLL_SECONDS, self._lease_seconds / 8))
        with self._lock:
            self._watched = {key: each for key, each in self._watched.items() if not (stopping or key.loop.is_closed())}
            if not self._watched:
                self._thread = None
            return dict(self._watched)

    def _renew(self, watched: _Watched) -> None:
        if held := [(run_id, epoch) for run_id, epoch, _ in watched if epoch is not None]:
            with self._store.write() as tx:
                runs.renew_leases(tx, held, self.deadline())

    def _report_changes(self, watched: _Watched) -> None:
        with self._store.lookup() as tx:
            live = {row.id: row for row in runs.live_statuses(tx)}
            for (run_id, epoch, loop), on_state_change in watched.items():
                row = live.get(run_id)
                if row is not None and (epoch is None or (row.epoch, row.state) == (epoch, "running")):
                    continue
                row = row or runs.status(tx, run_id)
                loop.call_soon_threadsafe(on_state_change, "deleted" if row is None else row.state)
