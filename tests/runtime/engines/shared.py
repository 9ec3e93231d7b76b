"""What the engines' tests share."""

import pytest

with_langgraph = pytest.mark.parametrize("step_caller", ["langgraph"], indirect=True)
without_langgraph = pytest.mark.parametrize("step_caller", ["plain"], indirect=True)


async def approve(harness, step, **options):
    await harness.runs.approve(step.id, reason="fine", reviewer="reviewer", **options)


async def deny(harness, step):
    await harness.runs.deny(step.id, reason="too much", reviewer="reviewer")


async def running_id(harness):
    (run,) = await harness.runs.list(state="running")
    return run.id
