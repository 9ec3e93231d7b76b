"""Flips, replay and export, on the certificates of real runs."""

import json
import os
import subprocess

import pytest
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from sqlalchemy import text

from cc2 import Harness
from cc2.arith import hashchain
from cc2.compiler.model import codec
from cc2.compiler.semantics.plans.verdict_plan import VerdictPlan
from cc2.runtime.gate.evidence import rejudge
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.store import Store
from tests.runtime.registry.desk import TRAIN
from tests.support.desk import PROGRAM, STRICTER, Desk, refund, turns

SECOND = PROGRAM.replace('support, revision: "1"', 'support, revision: "2"')


@pytest.fixture
async def paused(cc2, tmp_path, monkeypatch, request):
    """Three refunds of 200 on one thread, one of -5 that was denied, and a run that waits for a person."""
    location = request.getfixturevalue("postgres_url") if hasattr(request, "param") else str(tmp_path / "store.db")
    monkeypatch.setenv("CC2_STORE", location)
    monkeypatch.delenv("CC2_APP", raising=False)
    monkeypatch.chdir(tmp_path)
    desk = Desk(tmp_path)
    async with desk.harness(location) as harness:
        await desk.publish(harness, PROGRAM + TRAIN)
        for turn in range(3):
            await harness.agents.invoke("support", turns(refund(200, f"r{turn}")) | {"desk": "eu"}, thread_id="chat")
        await harness.agents.invoke("support", turns(refund(-5)) | {"desk": "eu"})
        return (await harness.agents.invoke("support", turns(refund(300)) | {"desk": "us"})).run_id


@pytest.fixture
def propose(cc2, tmp_path):
    def run(program, *options):
        (tmp_path / "desk.cc2").write_text(program + TRAIN)
        return cc2("publish", "desk.cc2", *options)

    return run


def flips(report):
    (review,) = json.loads(report.out)["reviews"]
    return [(flip["call"], flip["before"], flip["after"]) for flip in review["flips"]]


@pytest.mark.parametrize("paused", ["postgresql"], indirect=True)
def test_a_stricter_total_flips_the_call_that_crossed_it_in_its_thread(paused, propose, cc2):
    report = propose(STRICTER, "--dry-run", "--json")
    assert flips(report) == [('refund(amount: 200, order: "A1")', "allow", "deny")]
    (review,) = json.loads(report.out)["reviews"]
    assert (review["replayed"], [run["id"] for run in review["runs"]]) == (5, [paused])
    assert paused in propose(STRICTER).out
    shown = cc2("diff", "support", "1", "2").out
    assert "5 replayed, 1 would flip" in shown
    assert f"stay on the old plan: 1\n  {paused}  paused  support@1" in shown
    assert cc2("audit", "verify", "--replay").code == 0


def test_a_new_rule_reads_input_that_the_old_plan_never_did(paused, propose):
    regional = SECOND.replace("govern do", 'govern do\n hard input.desk == "eu"')
    assert flips(propose(regional, "--dry-run", "--json")) == [('refund(amount: 300, order: "A1")', "escalate", "deny")]


def test_hiding_a_tool_flips_its_calls(paused, propose):
    hidden = SECOND.replace("view tools: :all", "view tools: [:lookup, :ship, :login, :upgrade]")
    assert [after for _, _, after in flips(propose(hidden, "--dry-run", "--json"))] == ["deny"] * 4


def test_replay_reaches_every_verdict_again(paused, propose, cc2):
    assert propose(PROGRAM + "agent :vandal do\n capability :wreck, clears: [:built]\nend\n").code == 1
    report = json.loads(cc2("audit", "verify", "--replay", "--json").out)
    assert report["ok"]
    assert (report["replay"]["agreed"], report["replay"]["differed"], report["replay"]["inconclusive"]) == (7, 0, 0)
    assert cc2("audit", "verify", "--head", report["head"].upper()).code == 0
    assert [cc2("audit", "verify", "--head", head).code for head in ("f" * 64, "abc")] == [1, 2]


def test_replay_finds_a_wrong_verdict_in_a_sound_chain(paused, cc2, tmp_path):
    with Store.open(tmp_path / "store.db") as store, store.write() as tx:
        (denial,) = certificates.search(tx, certificates.CertificateFilter(outcome="deny"))
        certificates.append(tx, kind="call", outcome="allow", sentence="It is allowed.", data=denial.data)
    assert cc2("audit", "verify").code == 0
    replayed = cc2("audit", "verify", "--replay")
    assert (replayed.code, "says allow, but its plan says deny" in replayed.err) == (1, True)


def test_replay_finds_an_edited_plan(paused, cc2, tmp_path):
    with Store.open(tmp_path / "store.db") as store, store.write() as tx:
        tx.run(text("UPDATE cc2_blobs SET content = replace(content, '1000', '9000')"))
    assert "which was edited" in cc2("audit", "verify", "--replay").err


def test_an_export_loads_with_the_cloudevents_sdk_and_is_judged_again_with_no_store(paused, cc2, tmp_path):
    assert cc2("audit", "export", "-o", "events.jsonl").code == 0
    lines = (tmp_path / "events.jsonl").read_text().splitlines()
    assert lines == cc2("audit", "export").out.splitlines()
    plans, verdicts = {}, []
    for line in lines:
        loaded, event = JSONFormat().read(CloudEvent, line), json.loads(line)
        data = loaded.get_data()
        if plan := loaded.get_extension("cc2plan"):
            plans[data["plan"]] = codec.decode(VerdictPlan, json.loads(plan))
        if "evidence" in data:
            verdicts.append(rejudge(plans[data["plan"]], data["evidence"]).outcome)
        hashed = {k: v for k, v in event.items() if k not in ("cc2position", "cc2digest", "cc2link", "cc2plan")}
        assert hashchain.digest(hashed) == event["cc2digest"]
    assert verdicts == ["allow", "allow", "allow", "deny", "escalate"]


async def test_an_event_too_large_for_a_broker_is_exported_abridged_and_then_whole_in_parts(cc2, tmp_path, publish):
    def send(text: str) -> None:
        pass

    text, rules = '語"\U0001f600' * 20_000, "\n".join(f'hard args.text != "{n:0100}", on: [:send]' for n in range(400))
    behavior = "behavior :send do\n sequence do\n send(text: input.text)\n end\n end"
    async with Harness(store=tmp_path / "large.db") as harness:
        harness.install_tools(send)
        await publish(harness, f"agent :post do\n capability :send\n govern do\n {rules}\n end\n {behavior}\n end")
        for each in ("short", text):
            await harness.agents.invoke("post", {"text": each})

    lines = cc2("audit", "export", "--store", tmp_path / "large.db").out.splitlines()

    assert max(len(line.encode()) for line in lines) < 64 * 1024
    assert all(JSONFormat().read(CloudEvent, line).get_data()["sentence"] for line in lines)
    events = list(map(json.loads, lines))
    assert len({event["id"] for event in events}) == len(events)
    calls = []
    for at, abridged in enumerate(events):
        if abridged["type"] == "cc2.call":
            whole = json.loads("".join(part["data"]["text"] for part in events[at + 1 :][: abridged["cc2parts"]]))
            hashed = {k: v for k, v in whole.items() if k not in ("cc2position", "cc2digest", "cc2link", "cc2plan")}
            assert hashchain.digest(hashed) == abridged["cc2digest"]
            assert (abridged["data"]["outcome"], abridged["data"]["tool"]) == ("allow", "send")
            calls.append(whole)
    assert ["cc2plan" in each for each in calls] == [True, False]
    assert calls[1]["data"]["arguments"] == {"text": text}


def test_an_export_never_replaces_the_store_or_writes_where_it_cannot(paused, cc2):
    for path in ("store.db", "store.db-wal", "store.db.checkpoints", "absent/events.jsonl", "."):
        assert cc2("audit", "export", "-o", path).code == 2, path
    assert cc2("audit", "verify").code == 0


def test_an_export_goes_through_a_link_or_a_pipe_and_keeps_a_private_file_private(paused, cc2, tmp_path):
    private, link, pipe = (tmp_path / name for name in ("private", "link", "pipe"))
    private.touch(0o600)
    link.symlink_to(private)
    events = cc2("audit", "export").out
    assert cc2("audit", "export", "-o", link).code == 0
    assert (link.is_symlink(), private.read_text(), private.stat().st_mode & 0o777) == (True, events, 0o600)
    os.mkfifo(pipe)
    with private.open("w") as copy, subprocess.Popen(["cat", pipe], stdout=copy) as reader:
        try:
            assert cc2("audit", "export", "-o", pipe).code == 0 and pipe.is_fifo()
            reader.wait(60)
        finally:
            reader.kill()
    assert private.read_text() == events
