"""Workers, an operator and kills, all at once. The seed fixes every choice, but the scheduler orders them."""

import itertools
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait

import psycopg

from cc2.runtime.store.store import Store
from tests.production.faults import bank, changes
from tests.production.faults.operating import Operator
from tests.production.processes import forks
from tests.support.network import relayed
from tests.support.stores import own_postgres, transaction_pooler

AIM_SECONDS = 10
MOST_MISSES = 6
WIND_DOWN_SECONDS = 60
# What marks a request that commits a transaction, a verdict or an outcome, and how many of those are dropped.
COMMITS, DROPPED_COMMITS = (b"COMMIT\0", b'"call_started"', b'"call_ended"'), 0.04


class Crew:
    def __init__(self, addresses, folder, chance, size):
        """Each new worker reaches the store by the next of the addresses."""
        self.addresses, self.folder, self.chance = itertools.cycle(addresses), folder, chance
        self.journal = bank.books(folder)[1]
        self.forks = forks()
        self.takes_orders = self.forks.RawValue("b", True)
        self.serials = itertools.count()
        self.workers = [self._start() for _ in range(size)]

    def _start(self):
        ours, theirs = self.forks.Pipe()
        arguments = (next(self.addresses), self.folder, theirs, self.chance.random(), self.takes_orders)
        process = self.forks.Process(target=bank.work, args=arguments, daemon=True)
        with theirs:
            process.start()
        return process, ours

    def replace_the_dead(self):
        for at, (process, pipe) in enumerate(self.workers):
            if process.exitcode is not None:
                self._bury(process, pipe)
                self.workers[at] = self._start()

    def _bury(self, process, pipe):
        if process.exitcode not in (0, -signal.SIGKILL):
            self.journal.add(did="raise", error=f"worker {process.pid} exited with {process.exitcode}")
        pipe.close()
        process.close()

    def kill(self, moment):
        """The first worker to reach that moment of a call, or with None any worker. False if none was killed."""
        self.replace_the_dead()
        process = self.chance.choice(self.workers)[0] if moment is None else self._first_to_reach(moment)
        if process is not None:
            time.sleep(self.chance.uniform(0, 0.004))
            process.kill()
            process.join()
        self._tell_all(None)
        if killed := process is not None and process.exitcode == -signal.SIGKILL:
            self.journal.add(did="kill", moment=moment or "at any moment")
        self.replace_the_dead()
        return killed

    def _first_to_reach(self, moment):
        aim, deadline = (next(self.serials), moment), time.monotonic() + AIM_SECONDS
        self._tell_all(aim)
        processes = {pipe: process for process, pipe in self.workers}
        while ready := wait(processes, deadline - time.monotonic()):
            try:
                if ready[0].recv() == aim:
                    return processes[ready[0]]
            except (EOFError, ConnectionError):
                # It is exiting, as the store failed when it started. The next try replaces it.
                processes[ready[0]].join()
                break
        return None

    def _tell_all(self, aim):
        for _, pipe in self.workers:
            with suppress(ConnectionError):
                pipe.send(aim)

    def stop_taking_orders(self):
        """The workers are replaced, as one of them might be about to start a run."""
        self.takes_orders.value = False
        size = len(self.workers)
        self.dismiss()
        self.workers = [self._start() for _ in range(size)]

    def dismiss(self):
        while self.workers:
            process, pipe = self.workers.pop()
            process.kill()
            process.join()
            self._bury(process, pipe)


@contextmanager
def on_sqlite(folder, *, kills, seed):
    """Yields the store once the storm is over."""
    with Store.open(folder / "store.db") as store:
        _storm(store, [store.address], folder, random.Random(seed), workers=2, kills=kills)
        yield store


@contextmanager
def on_postgresql(folder, *, kills, seed):
    """The server does not wait for its disk by default. Workers reach it over a bad network, and through a pooler."""
    with own_postgres() as server:
        with psycopg.connect(server.url, autocommit=True) as admin:
            admin.execute("ALTER DATABASE postgres SET synchronous_commit = off")
        with (
            Store.open(server.url) as store,
            transaction_pooler(server.url) as pooler,
            relayed(server.url) as direct,
            relayed(pooler) as pooled,
        ):
            direct.fate = pooled.fate = _bad_network(bank.books(folder)[1], random.Random(seed))
            _storm(store, [direct.url, pooled.url], folder, random.Random(seed), workers=3, kills=kills, server=server)
            yield store


def _bad_network(journal, chance):
    def fate(request):
        if any(marker in request for marker in COMMITS) and chance.random() < DROPPED_COMMITS:
            journal.add(did="drop a commit")
            return chance.choice(["before", "after"])
        return None

    return fate


def _storm(store, addresses, folder, chance, *, workers, kills, server=None):
    operator, stopping = Operator(store, folder, random.Random(chance.random())), threading.Event()
    operator.publish()
    crew = Crew(addresses, folder, chance, workers)
    try:
        with ThreadPoolExecutor(1) as aside:
            operating = aside.submit(operator.work_until, stopping)
            try:
                _strike(crew, operator, chance, kills, server)
            finally:
                stopping.set()
            operating.result()
        crew.stop_taking_orders()
        operator.wind_down(WIND_DOWN_SECONDS, crew.replace_the_dead)
    finally:
        crew.dismiss()


def _strike(crew, operator, chance, kills, server):
    """Each kill of a worker is followed by that of a change."""
    moments, aims = [*bank.MOMENTS, None, None], changes.aims(chance)
    for done in range(0, kills, len(moments)):
        for at, moment in enumerate(chance.sample(moments, len(moments))[: kills - done]):
            time.sleep(chance.uniform(0.1, 0.6))
            if server is not None and at == 3 and done % (2 * len(moments)) == 0:
                _crash(server, chance)
                crew.journal.add(did="restart")
            if not any(crew.kill(moment) for _ in range(MOST_MISSES)):
                raise TimeoutError(f"no worker came to the moment {moment}; see {crew.folder}")
            changes.kill_one(operator, *next(aims))


def _crash(server, chance):
    """The outage is sometimes shorter than a lease, and sometimes longer."""
    server.stop()
    time.sleep(chance.choice([0, bank.LEASE_SECONDS]))
    server.start()
