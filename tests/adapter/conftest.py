import pytest

from cc2.testing import TestHarness


@pytest.fixture
async def harness():
    async with TestHarness() as started:
        yield started


@pytest.fixture
def publish(tmp_path):
    async def publishing(harness, text):
        path = tmp_path / "program.cc2"
        path.write_text(text)
        return await harness.publish([path])

    return publishing
