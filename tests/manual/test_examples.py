import json
import sqlite3
from contextlib import closing
from email import message_from_bytes
from pathlib import Path

import pytest

from cc2 import MODEL, Harness, RunFailed
from cc2.examples.release_train import app as release_train
from cc2.examples.release_train import showcase
from cc2.examples.shared_infrastructure import app as shared_infrastructure
from cc2.examples.support_desk import app as support_desk
from cc2.testing import FakeChatModel

EXAMPLES = Path(__file__).parents[2] / "examples"
REFUSALS = {
    "cannot_ensure": (1, ["ensure"]),
    "leaky_pipeline": (1, ["shield"]),
    "mismatched_handoff": (1, ["compose"]),
    "misspelt_shield": (2, []),
    "unshared_plan": (1, ["common_knowledge"]),
}


def rows(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("name", ["support_desk", "next_revision", "release_train", "shared_infrastructure"])
def test_the_examples_check(cc2, name):
    report = json.loads(cc2("check", "--json", EXAMPLES / name).out)
    assert report["ok"]
    assert len(report["diagnostics"]) == (name == "release_train")


@pytest.mark.parametrize("name", ["support_desk", "release_train"])
def test_the_examples_pass_their_own_tests(cc2, name):
    assert cc2("test", EXAMPLES / name).code == 0


@pytest.mark.parametrize("path", sorted((EXAMPLES / "refused").glob("*.cc2")), ids=lambda path: path.stem)
def test_each_refused_example_is_refused_for_its_stated_reason(cc2, path):
    result = cc2("check", "--json", path)
    failed = [gate for verdict in json.loads(result.out)["coalitions"].values() for gate in verdict["failed"]]
    assert (result.code, failed) == REFUSALS[path.stem]


async def test_the_support_desk_refunds_only_what_is_allowed(tmp_path):
    async with Harness() as harness:
        support_desk.setup(harness, tmp_path)
        await harness.publish(EXAMPLES / "support_desk")

        def refund(order, amount):
            return harness.agents.invoke("support", {"order": order, "amount": amount}, event="refund_requested")

        await refund("A1", 40)
        assert (await refund("A1", 900)).interrupted
        for order, amount in (("A1", 2_000), ("no such order", 5)):
            with pytest.raises(RunFailed, match="denied"):
                await refund(order, amount)
    assert rows(tmp_path / "ledger.db", "select * from refunds") == [("A1", 40)]
    assert len(list((tmp_path / "outbox").iterdir())) == 1


@pytest.mark.parametrize("revision", ["support_desk", "next_revision"])
async def test_the_support_desk_mails_nobody_outside_however_the_address_is_written(tmp_path, revision):
    outside = ["{}, {}", "{},{}", "{};{}", "{} {}", "<{}>{}", "{}({}", "{}\r\nCc: {}", "{}\u2028{}", "{}{}", '"{}"{}']
    recipients = [form.format("press@other.example", "care@acme.example") for form in outside] + ["care@acme.example"]
    calls = [{"name": "email", "args": {"to": [to], "subject": "A1"}} for to in recipients]
    source = (EXAMPLES / revision / "support.cc2").read_text().replace("profile: :fast", 'runtime: "chat"')
    (tmp_path / "support.cc2").write_text(source)
    async with Harness() as harness:
        support_desk.setup(harness, tmp_path)
        harness.provide(MODEL, FakeChatModel(responses=[*calls, "Sent."]))
        await harness.publish(tmp_path / "support.cc2")
        await harness.agents.invoke("support", "Tell the press")
    sent = [message_from_bytes(file.read_bytes())["To"] for file in (tmp_path / "outbox").iterdir()]
    assert sent == ["care@acme.example"]


@pytest.mark.parametrize("coalition", ["ship_it", "ship_anyway"])
async def test_the_release_train_ships_a_file(tmp_path, coalition):
    async with Harness() as harness:
        release_train.setup(harness, tmp_path)
        await harness.publish(EXAMPLES / "release_train")
        await harness.agents.invoke(coalition, {"version": "1.2.3"})
    assert [file.name for file in (tmp_path / "releases").iterdir()] == ["train-1.2.3.zip"]


async def test_the_office_shares_one_database(tmp_path):
    async with Harness() as harness:
        shared_infrastructure.setup(harness, tmp_path)
        await harness.publish(EXAMPLES / "shared_infrastructure")
        await harness.agents.invoke("finance", {"account": "travel", "amount": 12})
        await harness.agents.invoke("helpdesk", {"title": "No coffee"})
        (answer,) = (await harness.agents.invoke("research", {"query": "release"})).events
    assert answer.fields == {"titles": ["Release checklist"]}
    assert rows(tmp_path / "office.db", "select * from expenses, tickets") == [("travel", 12, "EUR", 1, "No coffee")]


async def test_a_model_leads_the_release_train(tmp_path, store_url):
    async with Harness(store=store_url) as harness:
        release_train.setup(harness, tmp_path)
        showcase.provide_scripted_model(harness)
        await harness.publish(EXAMPLES / "release_train")
        run = await showcase.lead_release(harness)

        steps = await harness.runs.steps(run)
        assert [(step.actor, step.tool, step.state) for step in steps if step.tool in showcase.SCRIPT] == [
            ("lead", "ask_builder", "returned"),
            ("day_shift", "ship", "denied"),
            ("lead", "ask_tester", "returned"),
            ("lead", "ask_tester", "returned"),
            ("day_shift", "canary", "returned"),
            ("night_shift", "ship", "denied"),
            ("night_shift", "disable_feature", "returned"),
            ("night_shift", "ship", "waiting"),
        ]
        early, faulty = (step.notes.message for step in steps if step.state == "denied")
        assert "still win: ask_tester" in early and "still win: disable_feature" in faulty
        await harness.runs.approve(steps[-1])
        assert (await harness.runs.resume(run)).facts["shipped"]
        assert (await harness.runs.get(run)).state == "completed"
