"""The state that all requests share."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from typing import ParamSpec, Self, TypeVar

from cc2.compiler.analysis import free_solvers
from cc2.runtime.registry import Registry
from cc2.runtime.runs import Guards, PinCache
from cc2.runtime.store import Store
from cc2.runtime.views import ClauseCatalog, ClauseReader, ScopePages, Timeline

from .chain_checks import ChainChecks
from .following import follow_chain
from .live import StoreChanges
from .playground import Sandbox
from .presentation import environment
from .settings import MAX_CHECKING_SECONDS, Settings
from .watching import FileWatcher

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Dashboard:
    """The server's store, caches, templates and background tasks."""

    def __init__(self, store: Store, settings: Settings, *, watcher: FileWatcher | None = None) -> None:
        self.store = store
        self.settings = settings
        self.watcher = watcher
        self.registry = Registry(store)
        self.guards, self.pins = Guards(self.registry), PinCache(self.registry)
        self.timeline = Timeline(self.registry)
        self.scopes = ScopePages(self.registry)
        self._clauses = ClauseCatalog(self.registry)
        self.templates = environment()
        self.changes = StoreChanges(store)
        self.chain = ChainChecks(store)
        self.sandbox = Sandbox(seconds=MAX_CHECKING_SECONDS)
        self._solver = ThreadPoolExecutor(1, "cc2-solver")

    @contextmanager
    def rules(self) -> Iterator[ClauseReader]:
        with self.store.read() as tx:
            yield ClauseReader(tx, self._clauses, self.pins)

    def solve(self, compare: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Runs a comparison of meaning. Each thread that ever ran z3 would keep tens of megabytes, so one runs all."""
        answer = self._solver.submit(compare, *args, **kwargs)
        self._solver.submit(free_solvers)
        return answer.result()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        work = [self.changes.follow_store(), self.changes.sweep_lost_runs(), follow_chain(self.store)]
        if self.watcher:
            work.append(self.watcher.watch(on_result=self.changes.announce))
        tasks = [asyncio.create_task(each) for each in work]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.sandbox.aclose()
            self._solver.shutdown(wait=False, cancel_futures=True)
