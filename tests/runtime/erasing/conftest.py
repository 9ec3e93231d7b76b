import pytest

from tests.support.till import Till


@pytest.fixture
async def till(store_url):
    async with Till(store_url) as harness:
        yield harness
