import pytest

from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import SHOP, refunding


@pytest.fixture
async def harness():
    async with TestHarness() as started:
        yield started


@pytest.fixture
def shop(harness, publish):
    async def opening(definition):
        harness.install_tools(refunding(paid := []))
        harness.register_agent(harness.agent(definition))
        await publish(harness, SHOP)
        return paid

    return opening
