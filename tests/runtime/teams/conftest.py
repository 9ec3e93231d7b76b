import pytest

from cc2 import Harness
from tests.runtime.teams.shared import Shop, replays


@pytest.fixture
async def shop(store_url):
    """Whatever a test has done, each verdict and proof must replay."""
    async with Harness(store=store_url) as harness:
        yield Shop(harness)
        assert {result for _, result in replays(harness)} <= {"agreed", "unjudged"}
