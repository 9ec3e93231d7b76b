import itertools
from contextlib import contextmanager

import pytest

from cc2 import Harness
from cc2.runtime import counts
from cc2.runtime.registry import Registry
from cc2.runtime.runs import PinCache
from cc2.runtime.store import follower
from cc2.runtime.views import ClauseCatalog, ClauseFilter, ClauseReader
from tests.runtime.runs.past.conftest import clock  # noqa: F401 (a fixture)


class RulesPage:
    """What the Rules page reads of a store."""

    def __init__(self, store):
        self.store, registry = store, Registry(store)
        self._catalog, self._pins = ClauseCatalog(registry), PinCache(registry)

    @contextmanager
    def reader(self):
        with self.store.read() as tx:
            yield ClauseReader(tx, self._catalog, self._pins)

    def follow(self):
        follower.catch_up(self.store, counts.TABLE)

    def clauses(self, **wanted):
        with self.reader() as reader:
            return reader.listing(ClauseFilter(**wanted), limit=500).items

    def clause(self, part):
        [found] = [each for each in self.clauses() if part in each.text]
        with self.reader() as reader:
            return reader.detail(found.id).clause

    def figures(self, part):
        figures = self.clause(part).figures
        return {name: calls for name, calls in (figures.verdicts | figures.answers).items() if calls}

    def used(self, part, number=0):
        rows = self.clause(part).limits[number].usage
        return [(*filter(None, (row.thread, row.member, *row.key, row.erased and "erased")), row.used) for row in rows]


class Shop(RulesPage):
    """A harness on the store, whose calls are made through guards."""

    def __init__(self, store, folder):
        super().__init__(store)
        self.harness, self._path, self._ids = Harness(store=store), folder / "shop.cc2", itertools.count()

    def do(self, work):
        return self.harness.run_sync(work)

    def publish(self, text):
        self._path.write_text(text)
        self.do(self.harness.publish(self._path))

    def call(self, tool, thread="chat", *, agent="till", user=None, **arguments):
        with self.harness.guard(agent, thread_id=thread, user_id=user) as guard:
            decision = guard.authorize(tool, arguments, call_id=str(next(self._ids)))
            if decision.outcome == "allow":
                guard.complete(decision, result="done")
        return decision.outcome


@pytest.fixture
def shop(store, tmp_path):
    shop = Shop(store, tmp_path)
    yield shop
    shop.do(shop.harness.stop())
