"""What lives as long as the server does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store
from cc2.runtime.views.generations import Timeline
from cc2.runtime.views.scopes import Scopes

from .live import Changes
from .playground.sandbox import Sandbox
from .rendering import environment
from .settings import MAX_CHECKING_SECONDS, Settings
from .watching import Watcher


class Dashboard:
    def __init__(self, store: Store, settings: Settings, *, watcher: Watcher | None = None) -> None:
        self.store = store
        self.settings = settings
        self.watcher = watcher
        self.registry = Registry(store)
        self.timeline = Timeline(self.registry)
        self.scopes = Scopes(self.registry)
        self.templates = environment(settings)
        self.changes = Changes(store)
        self.sandbox = Sandbox(seconds=MAX_CHECKING_SECONDS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        work = [self.changes.follow_store(), self.changes.sweep_lost_runs()]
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
