"""Erasing never frees a limit, whether its index was there before or is built afterwards."""

import asyncio

import pytest

from cc2.runtime.runs import Worker, delete_expired
from cc2.runtime.store import certificates, verify
from tests.support.desk import eventually
from tests.support.erasing import database, held
from tests.support.till import DAILY, Till, agent, pay

ACROSS = "within: hours(24), across: :threads"


def count(store_url, table):
    with database(store_url) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


async def test_a_total_stays_exact_and_its_entries_go_when_the_window_closes(till, store_url):
    await till.publish_text(agent(f"hard {DAILY} <= 100, on: :pay"))
    await till.make(pay("QZ-payee", 30), pay("QZ-payee", 40), thread_id="QZ-chat", user_id="ana")

    await till.erase(user_id="ana")

    assert not held(store_url, "QZ-")
    assert await till.allows(pay("QZ-payee", 31), pay("QZ-payee", 30), pay("other", 100)) == [False, True, True]
    delete_expired(till.store)
    assert count(store_url, "cc2_index_entries") == 4
    with database(store_url) as connection:
        connection.execute("UPDATE cc2_index_entries SET at = at - 86500000000")
    working = asyncio.create_task((worker := Worker(till.runs)).serve())
    await eventually(lambda: count(store_url, "cc2_index_entries") == 2)
    worker.stop()
    await working
    assert count(store_url, "cc2_events WHERE kind = 'erased_call'") == 2
    with database(store_url) as connection:
        connection.execute("UPDATE cc2_events SET at = at - 402 * 86400")
    delete_expired(till.store)
    assert count(store_url, "cc2_events WHERE kind = 'erased_call'") == 0


# The erased call breaks each of these.
@pytest.mark.parametrize(
    "limit",
    [
        f"{DAILY} <= 100",
        f"total(:pay, :amount, {ACROSS}) <= 100",
        f"calls(:pay, {ACROSS}) <= 1",
        f"calls(:pay, where: it.user == user, {ACROSS}) <= 1",
        f"calls(:pay, where: default(it.args.amount, 0) > 50, {ACROSS}) <= 1",
        f'calls(:pay, where: it.thread == "chat", {ACROSS}) == 0',
        f"calls(:pay, where: present(it.tenant), {ACROSS}) == 0",
        f"not called(:pay, where: it.args.who == args.who, {ACROSS})",
        f"not called(:note, where: it.result.paid == args.who, {ACROSS})",
        f"all(history(:pay, {ACROSS}), it.args.who != args.who)",
    ],
)
@pytest.mark.parametrize("published", ["before", "after"])
async def test_a_limit_that_an_erased_call_breaks_still_denies(tmp_path, limit, published):
    async with Till(tmp_path / "store.db") as till:
        await till.publish_text(agent())
        calls = pay("eve", 70), ["note", {"gives": {"paid": "eve"}}]
        await till.make(*calls, thread_id="chat", user_id="ana", tenant_id="firm")
        if published == "after":
            await till.erase(user_id="ana")
        await till.publish_text(agent(f"hard {limit}, on: :pay", revision=2))
        assert await till.allows(pay("eve", 70), user_id="ana") == [False]
        await till.erase(user_id="ana")

        assert await till.allows(pay("eve", 70), user_id="ana") == [False]


async def test_an_erased_call_stops_only_the_calls_whose_verdict_it_could_change(till):
    once = f"hard not called(:pay, where: it.args.who == args.who, {ACROSS}), on: :pay"
    await till.publish_text(agent(once))
    await till.make(pay("eve", 1), user_id="ana")
    await till.erase(user_id="ana")

    assert await till.allows(pay("eve", 1), pay("dan", 1)) == [False, True]
    await till.publish_text(agent(f"hard calls(:pay, {ACROSS}) <= 3, on: :pay", revision=2))
    assert await till.allows(pay("a", 1), pay("b", 1)) == [True, False]
    await till.publish_text(agent(f"hard {DAILY} <= 100, on: :pay", revision=3))
    assert "erased" in (await till.make(pay("new", 1))).metadata["said"][0]


@pytest.mark.parametrize(
    ("limit", "allowed"),
    [
        ("total(:pay, :amount, {}) <= 100", [False, True, True]),
        ("not called(:pay, {})", [False, False, True]),
    ],
)
async def test_a_new_agent_or_window_leaves_a_scopes_limit_as_exact_as_it_was(till, limit, allowed):
    def program(hours, *names):
        selection = f"where: it.args.who == args.who, within: hours({hours}), across: :threads"
        scope = f'scope "/shop" do\ngovern do\nhard {limit.format(selection)}, on: :pay\nend\nend'
        return scope + "".join(agent(name=name, options=f', scope: "/shop/{name}"') for name in names)

    await till.publish_text(program(24, "till"))
    await till.make(pay("eve", 70), user_id="ana")
    await till.erase(user_id="ana", rewrite=False)
    await till.publish_text(program(48, "till", "second"))

    assert await till.allows(pay("eve", 31), pay("eve", 30), pay("dan", 100), name="second") == allowed


async def test_what_a_rule_read_for_another_thread_is_erased_from_that_threads_evidence(till, store_url):
    await till.publish_text(agent(f"hard last(:note, {ACROSS}).result.to != args.who, on: :pay"))
    await till.make(["note", {"gives": {"to": "QZ-address"}}], user_id="ana")
    quoting = await till.make(pay("bob's payee", 1), user_id="bob")
    await till.make(["note", {"gives": {"to": "cat's address"}}], pay("cat's payee", 1), user_id="cat")
    head = verify(till.store).head

    assert (await till.erase(user_id="ana", dry_run=True)).quoting_certificates == 1
    assert (await till.erase(user_id="ana")).quoting_certificates == 1

    assert not held(store_url, "QZ-")
    (step,) = await till.runs.steps(quoting.run_id)
    with till.store.read() as tx:
        left = certificates.get(tx, step.certificate)
    assert (left.erased, left.data["arguments"]["who"]) == (False, "bob's payee")
    assert (verify(till.store, head=head).faults, verify(till.store).erased) == ((), 2)
    await till.erase(user_id="bob")
    assert not held(store_url, "bob's payee")
    assert verify(till.store, head=head).ok
