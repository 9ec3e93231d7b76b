"""What the guards of one process keep in memory. All of it can be read from the store again."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from secrets import token_hex
from typing import Any
from weakref import WeakSet

from cc2.errors import Refused, StoreError
from cc2.runtime.calls import SecretMasker, ThreadHistory
from cc2.runtime.composition import PluginChecks, plugin_checks
from cc2.runtime.forks import PROCESS_LOCK, after_fork
from cc2.runtime.gate import Situation
from cc2.runtime.observability import Telemetry
from cc2.runtime.registry import LruCache, Registry
from cc2.runtime.store import StoreUnavailable, Transaction
from cc2.runtime.store.repositories import guards

from ..lifecycle import trim
from ..nesting import RunOwners, enclosing_owners
from ..pins import KEPT_NAMES, Pin, PinCache

KEPT_THREADS = 512
KEPT_PLANS_PER_THREAD = 4
# How long a guard that belongs to no process stays live after its last verdict.
IDLE_SECONDS = 600
# How long a call waits for those before it on its thread, in this process.
TURN_SECONDS = 30
_TRIM_EVERY = 250


@dataclass(eq=False, kw_only=True)
class GuardIdentity:
    """Whose calls a guard judges, and on which thread.

    A pinned guard has a `run_id` from the start, and keeps the `pin` that it opened on. Any other is one guard for all
    who name its thread, agent and user, and its `pin` is only the last that it saw.
    """

    agent: str
    thread_id: str | None
    thread: str
    situation: Situation
    facts: Mapping[str, Any] | None
    run_id: str | None
    pin: Pin | None = None
    closed: bool = False
    # Those of the run in whose tool or node it was made.
    outer: RunOwners = field(default_factory=enclosing_owners)
    # The name of the key that uses it, whichever user it names.
    key_name: str | None = None

    @property
    def own(self) -> RunOwners:
        situation = self.situation
        return RunOwners(situation.user, situation.tenant, self.thread_id, (self.key_name,) if self.key_name else ())

    def owners_here(self) -> RunOwners:
        """For whom its tool works, if that is called from the present context."""
        return enclosing_owners().around(self.outer.around(self.own, self.thread), self.thread)

    def require_open(self) -> None:
        if self.closed:
            raise Refused(f"the guard {self.run_id} is closed, so it judges no more calls")

    @property
    def live_name(self) -> str:
        """What its row has as `live_thread`. No id holds a line break, so it is no thread's."""
        return f"\n{self.run_id}" if self.run_id else f"{self.thread}\n{self.agent}\n{self.situation.user or ''}"


@dataclass
class ThreadView:
    """A thread under one plan, as of this process's last transaction on it. `masker` has `secret_count` secrets."""

    history: ThreadHistory
    masker: SecretMasker
    secret_count: int = 0
    # The tools that a shared index is known to take in.
    indexed: set[str] = field(default_factory=set)


class GuardServices:
    """The caches of one process's guards, and the thread that renews the leases of those that are pinned."""

    def __init__(self, registry: Registry, telemetry: Telemetry, lease_seconds: float) -> None:
        self.registry, self.store, self.telemetry = registry, registry.store, telemetry
        self.pins = PinCache(registry, for_guards=True)
        self._lease_seconds = lease_seconds
        self._closings = count(1)
        self._plugin_checks: LruCache[PluginChecks] = LruCache(KEPT_NAMES)
        self._reset()
        after_fork(self, GuardServices._reset)

    def _reset(self) -> None:
        self.process_id = f"guard_{token_hex(6)}"
        self._threads: LruCache[tuple[threading.Lock, LruCache[ThreadView]]] = LruCache(KEPT_THREADS)
        # A guard that is dropped without being closed leaves this set, and its lease then runs out.
        self._leased: WeakSet[GuardIdentity] = WeakSet()
        self._renewing = False
        # By agent, the pin that was live when a guard last looked.
        self.last_pins: dict[str, Pin] = {}

    @contextmanager
    def turn_on(self, thread: str) -> Iterator[LruCache[ThreadView]]:
        """The thread's views by plan, for one transaction at a time."""
        lock, views = self._threads.get(thread, lambda: (threading.Lock(), LruCache(KEPT_PLANS_PER_THREAD)))
        if not lock.acquire(timeout=TURN_SECONDS):
            raise StoreUnavailable(f"the store {self.store.name} has kept thread {thread} waiting for {TURN_SECONDS} s")
        try:
            yield views
        finally:
            lock.release()

    def plugin_checks(self, tx: Transaction, generation: int, agent: str) -> PluginChecks:
        return self._plugin_checks.get((generation, agent), lambda: plugin_checks(self.registry, tx, generation, agent))

    def trim_now_and_then(self) -> None:
        """Keeps a store in memory from growing with the number of guards that have closed."""
        if self.store.kind == "memory" and next(self._closings) % _TRIM_EVERY == 0:
            with self.store.write() as tx:
                trim(tx)

    def lease_until(self, guard: GuardIdentity) -> float:
        return self.store.now() + (self._lease_seconds if guard.run_id else IDLE_SECONDS)

    def keep_lease(self, guard: GuardIdentity) -> None:
        with PROCESS_LOCK:
            self._leased.add(guard)
            if not self._renewing:
                self._renewing = True
                threading.Thread(target=self._renew_leases, name="cc2-guards", daemon=True).start()

    def drop_lease(self, guard: GuardIdentity) -> None:
        with PROCESS_LOCK:
            self._leased.discard(guard)

    def _renew_leases(self) -> None:
        while True:
            time.sleep(self._lease_seconds / 4)
            with PROCESS_LOCK:
                ids = [guard.run_id for guard in self._leased if guard.run_id and not guard.closed]
                if not ids or self.store.closed:
                    self._renewing = False
                    return
            try:
                with self.store.write() as tx:
                    guards.renew_leases(tx, ids, tx.now() + self._lease_seconds)
            except StoreError as error:
                self.telemetry.warn("guard.lease", f"cannot renew the leases of this process's guards: {error}")
