import asyncio
import os
import time
from contextlib import aclosing

import pytest

from cc2.errors import Refused
from cc2.webapp.playground.sandbox import Busy, Sandbox


async def test_a_runaway_is_killed_and_a_queue_behind_it_is_bounded():
    async with aclosing(Sandbox(seconds=3)) as sandbox:
        runaway = asyncio.create_task(sandbox.run(time.sleep, 600))
        behind = [asyncio.create_task(sandbox.run(abs, -number)) for number in range(4)]
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await sandbox.run(abs, 0)
        with pytest.raises(Refused, match="more than 3 seconds"):
            await runaway
        assert await asyncio.gather(*behind) == [0, 1, 2, 3]


async def test_a_child_that_dies_is_replaced():
    async with aclosing(Sandbox(seconds=60)) as sandbox:
        first = await sandbox.run(os.getpid)
        with pytest.raises(Refused, match="without an answer"):
            await sandbox.run(os._exit, 1)
        assert await sandbox.run(os.getpid) not in (first, os.getpid())
