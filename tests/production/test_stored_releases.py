"""Stores that releases wrote. When one of these fails, migrate the store: never write its archive again."""

import json
import shutil
from dataclasses import replace
from importlib.metadata import version

import pytest
from sqlalchemy import select

from cc2 import PublishRefused, RunFailed
from cc2.compiler.model import codec
from cc2.runtime.registry import bindings
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import BINDINGS
from tests.production.stored.writing import HERE, harness_on


@pytest.fixture(params=sorted(HERE.glob("*.zip")), ids=lambda archive: archive.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path / "store.db"


def test_this_release_has_left_a_store():
    assert (HERE / f"{version('cc2')}.zip").exists()


def test_its_chain_verifies_and_its_verdicts_are_reached_again(cc2, stored):
    head = stored.with_name("head").read_text()
    verified = cc2("audit", "verify", "--store", stored, "--replay", "--head", head, "--json")
    replay = json.loads(verified.out)["replay"]
    assert (verified.code, replay["inconclusive"]) == (0, 0) and replay["agreed"] >= 12


def test_its_plans_decode_to_their_digests_and_are_built_the_same_today(stored):
    with Store.open(stored, create=False) as store:
        registry, judged = Registry(store), [each for batch in verification.batches(store) for each in batch]
        with store.read() as tx:
            for row in tx.all(select(BINDINGS).where(BINDINGS.c.kind.in_(bindings.PLAN_TYPES))):
                assert codec.digest(bindings.latest(tx, row.kind, row.name, row.since).plan) == row.digest
            for call in (each for each in judged if each.kind == "call"):
                assert codec.digest(registry.plan(tx, call.data["plan"])) == call.data["plan"]
                # The first release's plans do not list the tools that an agent may call.
                built = registry.agent(tx, call.agent, call.generation).verdict_plan
                assert call.data["plan"] in (codec.digest(built), codec.digest(replace(built, tools=None)))


async def test_its_paused_runs_resume_on_their_revision_and_repeat_nothing(stored):
    effects = []
    async with harness_on(stored, effects, "It is refunded.") as harness:
        results = []
        for step in await harness.runs.pending():
            await harness.runs.approve(step)
            results.append(await harness.runs.resume(step.run))
        # The coalition's member has lost a tool since it paused, so its run is proved again and asks once more.
        [proved_again] = results[2].pending
        await harness.runs.approve(proved_again)
        await harness.runs.resume(proved_again.run)
        assert effects == [f"{effect} on revision 1" for effect in ("refund 800", "refund 300", "release")]
        assert [event.name for event in results[0].events] == ["settled"]
        assert (results[1].messages[0].content, results[1].text) == ("Please refund my order", "It is refunded.")
        assert await harness.runs.list(state="live") == [] and verification.verify(harness.store).ok


async def test_its_totals_floors_and_revocations_still_bind(stored):
    program = stored.with_name("program.cc2")
    async with harness_on(stored, []) as harness:
        assert not (await harness.publish(program)).changed
        await harness.runs.approve(claim := (await harness.runs.pending())[0])
        await harness.runs.resume(claim.run)
        with pytest.raises(RunFailed, match="total"):
            await harness.agents.invoke("support", {"amount": 51}, event="claim", thread_id="claims")
        [stopped] = (await harness.agents.invoke("newsletter", {})).pending
        assert "draft of writer is revoked" in stopped.sentence and "no longer admissible" in stopped.sentence
        weaker = program.read_text().replace("amount <= 1_000)", "amount <= 2_000)")
        program.write_text(weaker.replace('revision: "2"', 'revision: "3"'))
        with pytest.raises(PublishRefused, match="floor"):
            await harness.publish(program)
