import pytest

from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK", str(tmp_path))
    monkeypatch.delenv("CC2_APP", raising=False)
    return Desk(tmp_path)


@pytest.fixture
async def harness(desk, store):
    """On each kind of store, with the desk's program published."""
    async with desk.harness(store) as harness:
        await desk.publish(harness)
        yield harness


@pytest.fixture
async def quick(desk):
    """The same in memory alone, for what does not depend on the database."""
    async with desk.harness() as harness:
        await desk.publish(harness)
        yield harness
