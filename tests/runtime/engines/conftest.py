import pytest

from cc2 import Harness
from cc2.runtime.engines import builtin
from cc2.runtime.engines.step_caller import StepCaller


@pytest.fixture(autouse=True, params=["plain", "langgraph"])
def step_caller(request, monkeypatch):
    """Runs each test as where LangGraph is not installed, and as where it is."""
    if request.param == "plain":
        monkeypatch.setattr(builtin, "step_caller_type", lambda: StepCaller)
    return request.param


@pytest.fixture
async def harness():
    async with Harness() as started:
        yield started
