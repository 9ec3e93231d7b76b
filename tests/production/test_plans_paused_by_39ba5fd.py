"""Behaviors and coalitions that commit 39ba5fd ran as graphs resume on the engines, and repeat no effect."""

import json
import shutil

import pytest

from cc2 import RuntimeUnavailable
from cc2.runtime.engines import builtin
from cc2.runtime.engines.step_caller import StepCaller
from tests.production.stored.commit_39ba5fd.paused_plans import ARCHIVE, harness_on


@pytest.fixture
def runs(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return json.loads((tmp_path / "runs.json").read_text())


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("deliberating", {}, ["pay 7"]),
        ("emitting", {}, ["pay 7"]),
        ("mid_stage", {}, ["pay 300", "pay 4", "pay 7"]),
        ("asking", {"resume": "today"}, ["Ana today", "pay 7"]),
        ("delegating", {}, ["pay 400", "pay 7"]),
        ("stopped", {}, ["pay 7"]),
        ("recovering", {}, ["ship"]),
    ],
)
async def test_a_run_goes_on_from_where_it_was(tmp_path, runs, name, options, expected):
    effects = []
    async with harness_on(tmp_path / "store.db", effects, "Paid.") as harness:
        for step in await harness.runs.pending(runs[name]):
            # Resumed once unanswered, it must keep its place when its progress moves to the store.
            assert (await harness.runs.resume(runs[name])).pending[0].id == step.id
            await harness.runs.approve(step, **({"facts": {"shipped": False}} if name == "recovering" else {}))
        result = await harness.runs.resume(runs[name], **options)
    assert (effects, result.interrupted) == (expected, False)
    assert name == "recovering" or result.output["results"]["count"] == 7
    assert [event.name for event in result.events] == ["large"] * (name == "emitting")


async def test_without_langgraph_it_waits_for_the_extra(tmp_path, runs, monkeypatch):
    monkeypatch.setattr(builtin, "step_caller_type", lambda: StepCaller)
    effects = []
    async with harness_on(tmp_path / "store.db", effects) as harness:
        await harness.runs.approve(*await harness.runs.pending(runs["mid_stage"]))
        with pytest.raises(RuntimeUnavailable, match='"langgraph" extra'):
            await harness.runs.resume(runs["mid_stage"])
        assert (effects, (await harness.runs.get(runs["mid_stage"])).state) == ([], "paused")
