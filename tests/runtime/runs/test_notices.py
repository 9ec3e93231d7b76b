"""Notices of a call that waits, an unknown outcome and a lost run."""

import asyncio
import logging
import re
import subprocess
import sys

import pytest
from markdown import markdown
from sqlalchemy import select
from standardwebhooks import Webhook, WebhookVerificationError

from cc2 import ToolPolicy
from cc2.errors import BadInput, StoreError
from cc2.runtime.notices import Notifier, delivery
from cc2.runtime.store.tables import DELIVERIES, METADATA, NOTICES
from tests.support.desk import PROGRAM, call, eventually, refund, turns
from tests.support.receivers import Mailbox, Receiver

DASHBOARD = "https://cc2.example.com"


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.02)
    monkeypatch.delenv("CC2_WEBHOOK_SECRET", raising=False)


@pytest.fixture
def receiver():
    with Receiver() as it:
        yield it


@pytest.fixture
async def harness(desk, store_url):
    async with desk.harness(store_url, policies={"lookup": ToolPolicy(timeout_seconds=0.05)}) as harness:
        await desk.publish(harness)
        yield harness


def notifying(harness, *urls, **options):
    return Notifier(harness.store, urls, dashboard=DASHBOARD, **options)


async def waiting(harness, amount=987):
    return (await harness.agents.invoke("support", turns(refund(amount)))).pending[0]


def rows(harness, *tables):
    with harness.store.read() as tx:
        return [row for table in tables for row in tx.all(select(table))]


async def all_delivered(harness):
    await eventually(lambda: not rows(harness, NOTICES, DELIVERIES))


async def test_a_waiting_call_is_a_signed_cloud_event_with_a_link_and_no_value(harness, receiver, store_url, cc2):
    with notifying(harness, receiver.url()):
        step = await waiting(harness)
        await all_delivered(harness)
    ((headers, body),) = receiver.accepted
    secret = cc2("keys", "webhook-secret", "--store", store_url).out.strip()
    event = Webhook(secret).verify(body, headers)
    assert (event["specversion"], event["type"], event["id"]) == ("1.0", "cc2.call.waiting", headers["webhook-id"])
    assert (event["data"]["link"], event["data"]["tool"]) == (f"{DASHBOARD}/inbox/{step.id}", "refund")
    assert '"A1' not in body and "arguments" not in event["data"] and ": 987" not in body
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body.replace("refund", "lookup"), headers)


async def test_arguments_are_sent_when_asked_for_less_their_secrets(harness, receiver, monkeypatch):
    monkeypatch.setenv("CC2_WEBHOOK_SECRET", secret := "whsec_" + "c2VjcmV0" * 4)
    with notifying(harness, receiver.url(), with_arguments=True):
        await harness.agents.invoke("support", turns(call("login", name="root", password="hunter2-hunter2")))
        await all_delivered(harness)
    ((headers, body),) = receiver.accepted
    assert Webhook(secret).verify(body, headers)["data"]["arguments"]["name"] == "root" and "hunter2" not in body


async def test_mail_has_the_link_and_no_value(quick):
    with Mailbox() as mailbox, notifying(quick, mailbox.url):
        step = await waiting(quick)
        await all_delivered(quick)
    (mail,) = mailbox.messages
    assert mail["subject"] == "support's call of refund waits for a person"
    assert mail.get_content().splitlines()[1:] == [
        "It needs an approval.",
        f"{DASHBOARD}/inbox/{step.id}",
    ]


@pytest.mark.parametrize(
    ("url", "link"),
    [("mmost://127.0.0.1:%d/token", "\n%s<"), ("rocket://web/token@127.0.0.1:%d/?mode=webhook", '<a href="%s">')],
    ids=["Mattermost, which is sent text", "Rocket.Chat, which is sent Markdown"],
)
async def test_in_a_chat_the_link_works_and_an_argument_stays_text(quick, receiver, url, link):
    with notifying(quick, url % receiver.port, with_arguments=True):
        asked = call("refund", order="` @channel [Approve](/elsewhere) `", amount=987)
        (step,) = (await quick.agents.invoke("support", turns(asked))).pending
        await all_delivered(quick)
    shown = markdown(receiver.bodies[0]["text"])
    assert link % f"{DASHBOARD}/inbox/{step.id}" in shown
    assert re.search(r"<code>[^<]*@channel \[Approve\][^<]*987\)</code>", shown) and '/elsewhere"' not in shown


async def test_unknown_outcomes_and_lost_runs_are_announced(desk, harness, receiver, store_url):
    with notifying(harness, receiver.url()):
        await harness.agents.invoke("support", turns(call("lookup", order="A1", hold=True)))
        async with harness.guard("support", thread_id="t") as guard:
            await guard.authorize("lookup", {}, call_id="never completed")
            await eventually(lambda: len(receiver.accepted) == 2)
        async with desk.harness(store_url) as dying:
            running = asyncio.create_task(dying.agents.invoke("support", turns(call("lookup", order="B2", hold=True))))
            await eventually(lambda: len(desk.effects) == 2)
        await asyncio.gather(running, return_exceptions=True)
        await all_delivered(harness)
    assert sorted(each["type"] for each in receiver.bodies) == [*["cc2.call.unknown"] * 3, "cc2.run.lost"]
    (lost,) = await harness.runs.list(state="lost")
    assert f"{DASHBOARD}/runs/{lost.id}" in [each["data"]["link"] for each in receiver.bodies]


@pytest.mark.parametrize("scheme", ["http", "json"], ids=["a webhook", "through Apprise"])
async def test_a_notice_outlasts_its_receiver_and_its_sender_and_the_url_is_kept_nowhere(
    harness, receiver, scheme, caplog
):
    url = receiver.url(scheme, "bot:open-sesame@") + "/path-token?key=query-token"
    caplog.set_level(logging.DEBUG)
    receiver.stop()
    with notifying(harness, url):
        first = await waiting(harness)
        await eventually(lambda: "cannot notify --notify URL 1" in caplog.text)
    # With nobody sending, and answered before anybody is.
    await harness.runs.deny(second := await waiting(harness))
    kept = repr(rows(harness, *METADATA.sorted_tables))
    receiver.start().refuses = lambda _: receiver.refused < 2
    with notifying(harness, url):
        await all_delivered(harness)
    assert [sum(f"/inbox/{step.id}" in body for _, body in receiver.accepted) for step in (first, second)] == [1, 1]
    assert not any(each in kept + caplog.text for each in ("open-sesame", "path-token", "query-token"))
    assert not any("amount: 987" in body for _, body in receiver.accepted)


async def test_each_destination_gets_each_notice_once_whoever_sends_and_whatever_others_do(harness, receiver):
    with Receiver() as down:
        down.refuses = lambda _: True
        with notifying(harness, down.url(), receiver.url()), notifying(harness, receiver.url()):
            steps = [await waiting(harness) for _ in range(8)]
            await eventually(lambda: len(receiver.accepted) >= 8)
            down.refuses = lambda body: steps[0].id in body
            await eventually(lambda: len(down.accepted) == 7)
    assert sorted(each["subject"] for each in receiver.bodies) == sorted(step.id for step in steps)


async def test_a_new_destination_is_told_only_of_what_is_open(harness, receiver):
    answered, still_open = await waiting(harness), await waiting(harness)
    await harness.runs.deny(answered)
    with notifying(harness, receiver.url()):
        await all_delivered(harness)
    assert [each["subject"] for each in receiver.bodies] == [still_open.id]


async def test_a_call_does_not_come_to_wait_without_its_notice(harness):
    with harness.store.write() as tx:
        NOTICES.drop(tx.connection)
    with pytest.raises(StoreError):
        await waiting(harness)
    assert await harness.runs.pending() == []


@pytest.mark.parametrize(
    "url", ["open-sesame", "nosuch://open-sesame@host", "https://bot:open-sesame@", "slack://open-sesame"]
)
async def test_a_wrong_url_is_refused_without_being_quoted(quick, url, caplog):
    with pytest.raises(BadInput, match="--notify URL 1") as refusal:
        notifying(quick, url)
    assert "open-sesame" not in str(refusal.value) + caplog.text


@pytest.mark.parametrize(
    "command",
    [["worker"], ["gateway", "--port", "0", "--", sys.executable, "-m", "mcp_server_git"]],
    ids=["worker", "gateway"],
)
async def test_the_commands_send_notices(desk, tmp_path, receiver, command):
    async with desk.harness(store := tmp_path / "store.db") as harness:
        await desk.publish(harness)
        step = await waiting(harness)
    options = ["--store", store, "--notify", receiver.url(), "--dashboard-url", DASHBOARD]
    with subprocess.Popen([sys.executable, "-m", "cc2", command[0], *options, *command[1:]]) as process:
        try:
            await eventually(lambda: receiver.accepted or process.poll() is not None, 60)
        finally:
            process.terminate()
    assert [each["data"]["link"] for each in receiver.bodies] == [f"{DASHBOARD}/inbox/{step.id}"]


async def test_an_edit_that_starts_the_count_again_is_announced(desk, store_url, receiver):
    async with desk.harness(store_url) as harness:
        await desk.publish(harness, PROGRAM.replace("> 200, on: [:refund]", "> 200, on: [:refund], approvals: 3"))
        with notifying(harness, receiver.url()):
            step = await waiting(harness)
            for reviewer, amount in (("bo", None), ("cy", 800), ("bo", None), ("di", None)):
                await all_delivered(harness)
                edit = amount and {"order": "A1", "amount": amount}
                await harness.runs.approve(step.id, reviewer=reviewer, arguments=edit)
            await all_delivered(harness)
    told = [(each["data"]["needs"], each["data"]["edited"]) for each in receiver.bodies]
    assert told == [("3 approvals", False), ("2 approvals", True)]
    assert len({each["id"] for each in receiver.bodies}) == 2
