"""Stopping a harness."""

import asyncio
import time

import pytest

from cc2 import Harness


@pytest.mark.parametrize("turns", [1, 2])
async def test_it_stops_just_as_its_report_falls_due(turns, tmp_path):
    harness = Harness(store=tmp_path / "store.db", lease_seconds=1.5)
    await harness.start()
    [registration] = harness.composer._registrations()
    await asyncio.sleep(0.3)
    # Blocking work lets the report's timer run out, so that it fires among the first turns of the stop.
    time.sleep(0.5)
    for _ in range(turns):
        await asyncio.sleep(0)
    async with asyncio.timeout(5):
        await registration.stop()
    await harness.stop()
