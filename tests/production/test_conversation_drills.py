"""The drills of `make faults` that are aimed at checkpoints."""

import pytest

from cc2.runtime.adapters.langgraph.checkpoints.protected_saver import ProtectedSaver
from tests.production.faults import conversations


@pytest.mark.parametrize("drill", conversations.DRILLS)
async def test_a_drill_finds_no_fault(drill, store_url, tmp_path):
    assert await conversations.found_by(drill, store_url, tmp_path) == []


async def test_an_unchecked_checkpointer_is_caught(tmp_path, monkeypatch):
    async def unchecked(saver, context, runtime):
        return ProtectedSaver(saver, context)

    monkeypatch.setattr("cc2.runtime.adapters.langgraph.agents.graph_runtime.own_saver", unchecked)
    drill = conversations.restored_checkpoints_are_not_continued
    assert len(await conversations.found_by(drill, tmp_path / "store.db", tmp_path)) == 2
