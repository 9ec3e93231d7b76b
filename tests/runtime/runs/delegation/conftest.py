from contextlib import AsyncExitStack

import pytest

from cc2 import Harness
from cc2.compiler.prover import DEFAULT_LIMITS
from cc2.runtime.review.replay import replay_all
from tests.support import office


@pytest.fixture
async def opened(tmp_path, monkeypatch):
    """Opens a harness with a program published. Afterwards every verdict in its store must replay."""
    monkeypatch.setenv("OFFICE", str(tmp_path))
    async with AsyncExitStack() as stack:
        harnesses = []

        async def opening(text=None, store=None, version="1"):
            harness = Harness(store=store)
            office.app(harness, version)
            harnesses.append(await stack.enter_async_context(harness))
            if text is not None:
                (path := tmp_path / "office.cc2").write_text(text)
                await harness.publish(path)
            return harness

        yield opening
        assert replay_all(harnesses[0].registry, DEFAULT_LIMITS).faults == ()
