"""The store that commit 39ba5fd wrote. When one of these fails, migrate the store: never write its archive again."""

import json
import shutil

import pytest

from cc2 import PublishRefused, RunFailed
from cc2.runtime.store import audit
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE, CARD, harness_on


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path / "store.db"


@pytest.fixture
def runs(stored):
    return json.loads(stored.with_name("runs.json").read_text())


def test_it_lists_its_runs_and_its_chain_verifies(cc2, stored, runs):
    listed = cc2("runs", "--store", stored)
    assert listed.code == 0
    assert all(run in listed.out for thread, run in runs.items() if thread.startswith("paused"))
    head = stored.with_name("head").read_text()
    assert cc2("audit", "verify", "--store", stored, "--head", head).code == 0
    assert len(cc2("audit", "export", "--store", stored).out.splitlines()) == 34


@pytest.mark.parametrize(
    ("thread", "effect"),
    [
        ("paused chat", "refund 300 to Ana"),
        ("paused chat with a secret", f"charge 400 to {CARD}"),
        ("paused behavior", "refund 800 to Ana"),
        ("paused under a plain part", "file"),
        ("paused coalition", "release"),
    ],
)
async def test_a_paused_run_makes_its_approved_call_once(stored, runs, thread, effect):
    effects = []
    async with harness_on(stored, effects, "It is done.") as harness:
        (step,) = await harness.runs.pending(runs[thread])
        await harness.runs.approve(step)
        await harness.runs.resume(step.run)
        assert (effects, (await harness.runs.get(step.run)).state) == ([effect], "completed")
        assert audit.verify(harness.store).ok


async def test_a_secret_input_that_was_stored_masked_never_reaches_the_tool_as_its_mask(stored, runs):
    effects = []
    async with harness_on(stored, effects) as harness:
        (step,) = await harness.runs.pending(runs["paused behavior with a secret"])
        await harness.runs.approve(step)
        try:
            await harness.runs.resume(step.run)
        except RunFailed:
            assert effects == []
        else:
            assert effects == [f"charge 500 to {CARD}"]


@pytest.mark.parametrize(
    ("floor", "weaker"),
    [("args.amount <= 5_000", "args.amount <= 6_000"), ('not in ["Zoë"]', 'not in ["Max"]')],
    ids=["of a scope", "of an agent"],
)
async def test_its_floors_are_remembered(stored, floor, weaker):
    program = stored.with_name("program.cc2")
    support = program.read_text().partition("# A plain part")[0]
    program.write_text(support.replace(floor, weaker).replace('revision: "1"', 'revision: "2"'))
    async with harness_on(stored, []) as harness:
        with pytest.raises(PublishRefused, match=floor.replace("_", "").replace("[", r"\[")):
            await harness.publish(program, prune=True)
