"""The store that commit 39ba5fd wrote. When one of these fails, migrate the store: never write its archive again."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from cc2 import PublishRefused, RunFailed
from cc2.compiler.semantics import WITHHELD
from cc2.runtime.runs.past.threads import StoredThread
from cc2.runtime.store import Transaction, hashing
from cc2.runtime.store.audit import canonical, certificates, searching, verification
from cc2.runtime.store.store import Store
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
        assert verification.verify(harness.store).ok


def test_what_was_said_on_its_threads_is_withheld_and_not_taken_for_silence(stored):
    with Store.open(stored) as store, store.read() as tx:
        assert StoredThread("paused chat", None).said(tx) == [WITHHELD]


async def test_a_secret_input_that_it_never_stored_does_not_reach_the_tool_as_a_mask(stored, runs):
    effects = []
    async with harness_on(stored, effects) as harness:
        (step,) = await harness.runs.pending(runs["paused behavior with a secret"])
        await harness.runs.approve(step)
        with pytest.raises(RunFailed):
            await harness.runs.resume(step.run)
    assert effects == []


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


async def test_its_retired_coalitions_floor_binds_the_member(stored):
    effects = []
    async with harness_on(stored, effects) as harness:
        with pytest.raises(RunFailed, match="backed_up"):
            await harness.agents.invoke("dba", {})
    assert effects == []


async def test_a_pipeline_that_it_wrongly_admitted_stalls_before_its_denied_step(stored):
    effects = []
    async with harness_on(stored, effects) as harness:
        assert (await harness.agents.invoke("billing", {})).interrupted
    assert effects == []


async def test_its_negative_term_makes_no_room_on_its_thread(stored):
    async with harness_on(stored, []) as harness:
        claim = {"order": "A1", "to": "Ana", "amount": 150}
        with pytest.raises(RunFailed, match="negative"):
            await harness.agents.invoke("support", claim, event="claim", thread_id="negative total")


def test_replay_lists_as_corrected_what_it_judged_otherwise(cc2, stored):
    verified = cc2("audit", "verify", "--store", stored, "--replay", "--json")
    report = json.loads(verified.out)
    assert (verified.code, report["faults"], report["replay"]["corrected"]) == (0, [], 6)
    subjects = ["billing fails `compose`", "listing fails `ensure`", "export()", "-2000", "amount: 100", "Zoe"]
    assert all(about in found["message"] for about, found in zip(subjects, report["corrections"], strict=True))
    printed = cc2("audit", "verify", "--store", stored, "--replay")
    assert (printed.code, printed.err, printed.out.count("corrected: the certificate")) == (0, "", 6)


def forge(stored, containing, change):
    """Changes the event that holds this text, and hashes the whole chain again so that only a replay can tell."""
    with closing(sqlite3.connect(stored, isolation_level=None)) as database:
        link, digests = hashing.GENESIS, {}
        for identifier, text in database.execute("SELECT id, event FROM cc2_certificates ORDER BY position").fetchall():
            event = json.loads(text)
            if containing in event["data"]["sentence"] and event["type"] != "cc2.run":
                change(event)
            if earlier := event.get("cc2follows", "").partition(":")[0]:
                event["cc2follows"] = f"{earlier}:{digests[earlier]}"
            text = canonical.dumps(event)
            digest = digests[identifier] = hashing.digest(text)
            link = hashing.next_link(link, digest)
            row = (text, digest, link, event["data"]["outcome"], identifier)
            database.execute(
                "UPDATE cc2_certificates SET event = ?, digest = ?, link = ?, outcome = ? WHERE id = ?", row
            )


@pytest.mark.parametrize(
    ("containing", "change"),
    [
        ("amount: 6000", lambda event: event["data"].update(outcome="allow")),
        ("amount: 800", lambda event: event["data"].update(outcome="allow")),
        ("amount: -2000", lambda event: event["data"]["evidence"]["arguments"].update(amount=4_000)),
        ("amount: -2000", lambda event: event.update(cc2edition=2)),
        ("amount: -2000", lambda event: event["data"].update(outcome="deny")),
        ("Zoe", lambda event: event["data"].update(outcome="escalate")),
        ("newsletter@1 is admissible", lambda event: event["data"].update(outcome="refused")),
        ("billing@1 is admissible", lambda event: event.update(cc2edition=2)),
    ],
)
def test_replay_still_finds_one_of_its_certificates_that_was_altered(cc2, stored, containing, change):
    forge(stored, containing, change)
    assert cc2("audit", "verify", "--store", stored).code == 0
    verified = cc2("audit", "verify", "--store", stored, "--replay", "--json")
    assert (verified.code, len(json.loads(verified.out)["faults"])) == (1, 1)


def test_a_certificate_of_this_release_is_not_excused_by_the_old_readings(cc2, stored):
    with Store.open(stored) as store, store.write() as tx:
        (old,) = searching.find(tx, certificates.CertificateFilter(), text="amount: -2000", limit=9).certificates
        certificates.append(tx, kind="call", outcome="allow", sentence=old.sentence, data=old.data)
    verified = cc2("audit", "verify", "--store", stored, "--replay")
    assert (verified.code, "says allow, but its plan says deny" in verified.err) == (1, True)


async def test_its_calls_count_in_a_window_by_the_times_of_their_steps(stored, monkeypatch):
    with closing(sqlite3.connect(stored)) as database:
        refunds = "SELECT count(*), max(created_at) FROM cc2_steps WHERE tool = 'refund' AND state = 'returned'"
        ((made, latest),) = database.execute(refunds)
    program = stored.with_name("program.cc2")
    support = program.read_text().partition("# A plain part")[0].replace('revision: "1"', 'revision: "2"')
    limit = f"hard calls(:refund, within: hours(1), across: :threads) <= {made + 1}, on: :refund\n"
    program.write_text(support.replace("    hard total", limit + "    hard total"))
    effects, claim = [], {"order": "A1", "to": "Ana", "amount": 5}
    async with harness_on(stored, effects) as harness:
        await harness.publish(program, prune=True)
        for minutes, paid in [(30, 1), (59, 1), (61, 2)]:
            for clock in (Store, Transaction):
                monkeypatch.setattr(clock, "now", lambda _, now=latest + 60 * minutes: now)
            with suppress(RunFailed):
                await harness.agents.invoke("support", claim, event="claim")
            assert len(effects) == paid
