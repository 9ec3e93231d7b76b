import pytest

from cc2.runtime.store import Store, Transaction
from tests.support.till import Till


class Clock:
    """Moves the store's clock, and leaves the process's alone."""

    ahead = 0

    def move(self, hours):
        self.ahead += hours * 3600


@pytest.fixture
def clock(monkeypatch):
    moved = Clock()
    for kind in (Store, Transaction):
        monkeypatch.setattr(kind, "now", lambda self, real=kind.now: real(self) + moved.ahead)
    return moved


@pytest.fixture
async def till(store):
    async with Till(store) as harness:
        yield harness
