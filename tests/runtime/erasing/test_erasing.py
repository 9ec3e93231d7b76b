"""What an erasure takes, what it spares, and that nothing goes on from it."""

import asyncio
import json
from datetime import timedelta

import pytest

from cc2 import ThreadErased
from cc2.errors import BadInput
from cc2.runtime.calls import ToolReturn
from cc2.runtime.operations import revoking
from cc2.runtime.runs import Guards, PinCache, StartRequest, enqueue
from cc2.runtime.store import certificates, verify
from tests.support.erasing import database, held
from tests.support.till import Till, agent, pay

ASK = "escalate when: args.amount > 100, on: :pay"


def spared(report):
    return {each.run: each.why for each in report.spared}


def queue(till, key, **given):
    start = StartRequest("till", None, None, None, None, None, None)._replace(**given)
    return enqueue(till.registry, PinCache(till.registry), start, caller="shop", idempotency_key=key)


async def test_nothing_of_a_user_stays_and_all_of_the_others_does(till, store_url):
    await till.publish_text(agent(ASK, "hard args.amount != 6, on: :pay"))
    hers = {"user_id": "QZ-ana", "tenant_id": "QZ-firm"}
    note = ["note", {"gives": "QZ-result"}]
    calls = pay("QZ-payee", 5), pay("QZ-denied", 6), note, ["QZ-no-such-tool", {}], pay("QZ-asked", 500)
    paused = await till.make(*calls, message="QZ-said", thread_id="QZ-chat", idempotency_key="QZ-key", **hers)
    await till.runs.approve(paused.pending[0], arguments=pay("QZ-edited", 400)[1], reason="QZ-reason")
    await till.runs.resume(paused.run_id)
    await till.make(pay("QZ-no-thread", 1), **hers)
    with pytest.raises(KeyError):
        async with till.guard("till", thread_id="QZ-guarded", input={"x": "QZ-input"}, **hers) as guard:
            await guard.authorize("pay", {"who": "QZ-guard", "amount": 1}, call_id="QZ-call-id")
            await guard.authorize("QZ-tool-of-a-guard", {})
            await guard.complete("QZ-call-id", error="QZ-error")
            raise KeyError("QZ-failure")
    other = await till.make(pay("bob's payee", 5), thread_id="bob's", user_id="bob")
    with database(store_url) as connection:
        step_ids = [row[0] for row in connection.execute(f"SELECT id FROM cc2_steps WHERE run <> '{other.run_id}'")]
        connection.execute("ANALYZE")
    before = verify(till.store)

    preview = await till.erase(user_id="QZ-ana", dry_run=True)
    assert verify(till.store) == before
    assert held(store_url, "QZ-said", "QZ-failure") == ["QZ-said", "QZ-failure"]
    report = await till.erase(user_id="QZ-ana", reason="qz-ana asked for it", reviewer="dpo")

    assert (report.threads, report.runs, report.spared, report.in_files) == (3, 3, [], False)
    assert (preview.threads, preview.runs, preview.certificates) == (3, 3, report.certificates)
    assert held(store_url, "QZ-", "qz-", "bob's payee", *step_ids) == ["bob's payee"]
    after = verify(till.store, head=before.head)
    assert (after.faults, after.checked, after.erased) == ((), before.checked + 1, report.certificates)
    with till.store.read() as tx:
        assert certificates.get(tx, report.certificate).sentence.endswith("(by dpo: [erased] asked for it)")
    assert await till.allows(pay("more", 1), thread_id="bob's", user_id="bob") == [True]
    assert (await till.erase(user_id="QZ-ana")).lines() == ["There is nothing to erase."]


async def test_a_shared_thread_goes_whole_and_a_tenant_takes_only_its_own(till, store_url):
    await till.publish_text(agent())
    for user in ("ana", "bob"):
        await till.make(pay(f"payee of {user}", 1), thread_id="room", user_id=user)
    for tenant in ("north", "south"):
        await till.make(pay(f"payee in {tenant}", 1), tenant_id=tenant)

    assert (await till.erase(user_id="ana")).shared_threads == 1
    assert (await till.erase(tenant_id="north")).threads == 1
    assert held(store_url, "payee of", "payee in north", "payee in south") == ["payee in south"]


@pytest.mark.parametrize("target", [{"user_id": "ana"}, {"tenant_id": "firm"}, {"thread_id": "chat"}])
async def test_a_run_that_a_tool_started_goes_with_its_caller(till, store_url, target):
    await till.publish_text(agent())

    async def start_another(who, amount):
        if amount < 3:
            await till.make(pay(f"passed on {amount}", amount + 1))

    till.before_paying = start_another
    await till.make(pay("first", 1), thread_id="chat", user_id="ana", tenant_id="firm")

    assert (await till.erase(**target)).runs == 3
    assert not held(store_url, "passed on")


async def test_a_run_that_a_tool_started_for_another_user_goes_with_the_thread(till, store_url):
    await till.publish_text(agent())

    async def start_another(who, amount):
        await till.make(["note", {"gives": who}], user_id="the back office")

    till.before_paying = start_another
    await till.make(pay("QZ-payee", 1), thread_id="QZ-chat", user_id="ana")

    assert (await till.erase(user_id="ana")).runs == 2
    assert not held(store_url, "QZ-")


async def test_a_name_that_a_model_wrote_goes_whichever_gate_denied_it(till, store_url):
    await till.publish_text(agent())
    await till.make(["QZ-with-no-map", 7], user_id="ana")
    async with till.guard("till", user_id="ana") as guard:
        revoking.revoke(till.store, "till", reason="a drill", reviewer="ops")
        assert (await guard.authorize("QZ-while-revoked", {})).outcome == "deny"
    assert held(store_url, "QZ-with", "QZ-while") == ["QZ-with", "QZ-while"]

    await till.erase(user_id="ana")

    assert not held(store_url, "QZ-")


async def test_a_user_is_found_however_an_accent_was_typed():
    async with Till() as till:
        await till.publish_text(agent())
        for user in ("Zo\u00eb", "Zoe\u0308", "Zoe"):
            await till.make(user_id=user)

        assert (await till.erase(user_id="Zoe\u0308")).threads == 2


async def test_each_store_gives_a_thread_an_alias_of_its_own(tmp_path):
    aliases = set()
    for store in (None, None, tmp_path / "one.db", tmp_path / "two.db"):
        async with Till(store) as till:
            await till.publish_text(agent())
            run = (await till.make(thread_id="ana@example.org")).run_id
            await till.erase(thread_id="ana@example.org")
            aliases.add((await till.runs.get(run)).thread_id)

    assert len(aliases) == 4


async def test_live_runs_are_spared_until_they_end(till, store_url):
    await till.publish_text(agent(ASK))
    await till.make(pay("before the pause", 1), thread_id="paused", user_id="ana")
    paused = await till.make(pay("waits", 500), thread_id="paused", user_id="ana")
    unknown = await till.make(["note", {"gives": "no answer"}], user_id="ana")
    queued = queue(till, "k", user_id="ana", input={"calls": [pay("queued", 1)]})
    async with till.guard("till", thread_id="left", user_id="ana") as closed:
        await closed.authorize("pay", {"who": "left waiting", "amount": 500})
    async with till.guard("till", thread_id="open", user_id="ana") as guard:
        report = await till.erase(user_id="ana")
        assert (await guard.authorize("note", {}, call_id="n")).outcome == "allow"
        await guard.complete("n", result=None)

    assert (report.threads, report.certificate, len(report.spared)) == (0, None, 5)
    assert "waits for a person" in spared(report)[paused.run_id]
    assert "cc2 settle" in spared(report)[unknown.run_id]
    assert "queued" in spared(report)[queued.run_id]
    assert "is an open guard" in "\n".join(report.lines())
    assert held(store_url, "before the pause")

    await till.runs.cancel(paused.run_id)
    for step in await till.runs.pending():
        await (till.runs.deny(step) if step.state == "waiting" else till.runs.settle(step, happened=True))
    with database(store_url) as connection:
        connection.execute("UPDATE cc2_queued_runs SET queued_at = queued_at - 4000")
    report = await till.erase(user_id="ana")

    assert (report.threads, report.spared) == (5, [])
    assert not held(store_url, "before the pause", "left waiting", '"who": "queued"')
    with pytest.raises(ThreadErased):
        queue(till, "k", user_id="ana", input={"calls": [pay("queued", 1)]})


async def test_no_way_in_continues_an_erased_thread_or_repeats_its_effect(till, store_url):
    await till.publish_text(agent())
    first = await till.make(pay("a", 1), thread_id="chat", user_id="ana", idempotency_key="k")
    alone = await till.make(pay("b", 1), user_id="ana", idempotency_key="alone")
    # As the gateway and the HTTP routes have it: open, idle, and with the thread in memory.
    idle = Guards(till.registry).live("till", thread_id="chat", user_id="ana")
    idle.authorize("pay", {"who": "c", "amount": 1}, call_id="c1")
    assert "under way" in (await till.erase(thread_id="chat")).spared[0].why
    idle.complete("c1", ToolReturn("ok"))

    async with Till(store_url) as elsewhere:
        assert (await elsewhere.erase(user_id="ana")).threads == 2

    for attempt in (
        lambda: till.make(pay("a", 1), thread_id="chat"),
        lambda: till.make(pay("a", 1), thread_id=alone.run_id),
        lambda: till.make(pay("a", 1), thread_id="chat", user_id="ana", idempotency_key="k"),
        lambda: till.make(pay("b", 1), user_id="ana", idempotency_key="alone"),
        lambda: till.agents.invoke("till", thread_id="chat", resume="yes"),
        lambda: till.runs.resume(first.run_id),
        lambda: till.guard("till", thread_id="chat").__aenter__(),
        lambda: idle.aauthorize("pay", {"who": "c", "amount": 1}, call_id="c1"),
        lambda: idle.acomplete("c1", ToolReturn("ok")),
        lambda: idle.asaid("hello"),
        lambda: idle.alook("c1"),
        lambda: asyncio.to_thread(queue, till, "new", thread_id="chat"),
    ):
        with pytest.raises(ThreadErased):
            await attempt()
    with pytest.raises(BadInput, match="cannot begin with"):
        await till.make(pay("a", 1), thread_id=(await till.runs.get(first.run_id)).thread_id)
    assert till.paid == [("a", 1), ("b", 1)]
    assert not await till.runs.list(state="live")


async def test_a_run_that_races_an_erasure_is_refused_or_spared_and_never_half_erased(till, store_url):
    await till.publish_text(agent())
    for number in range(8):
        thread = f"race {number}"
        await till.make(pay(f"racer {number}", 1), thread_id=thread)

        async def keep_going(thread=thread, number=number):
            with pytest.raises(ThreadErased):
                while True:
                    assert await till.allows(pay(f"racer {number}", 1), thread_id=thread) == [True]
                    await asyncio.sleep(0.002 * number)

        racer = asyncio.create_task(keep_going())
        while not (await till.erase(thread_id=thread, rewrite=False)).threads:
            pass
        await racer

    assert (await till.prune(older_than="90d")).resumed_threads == 8
    assert not held(store_url, "racer", "race ")
    assert verify(till.store).ok


async def test_a_prune_takes_only_threads_that_have_been_unused_for_that_long(till, store_url):
    await till.publish_text(agent(ASK))
    for thread in ("old", "revived", None):
        await till.make(pay(f"payee on {thread}", 1), thread_id=thread)
    paused = await till.make(pay("payee who waits", 500))
    forgotten = Guards(till.registry).live("till", thread_id="forgotten")
    forgotten.said("payee who was forgotten")
    with database(store_url) as connection:
        connection.execute("UPDATE cc2_runs SET started_at = 9, updated_at = 9, lease_until = lease_until - 1000")
        connection.execute("UPDATE cc2_steps SET updated_at = 9")
    await till.make(pay("later", 1), thread_id="revived")
    await till.make(pay("payee on new", 1), thread_id="new")

    report = await till.prune(older_than=timedelta(days=90))

    assert (report.threads, report.recent_threads, list(spared(report))) == (3, 1, [paused.run_id])
    everyone = [f"payee {each}" for each in ("on old", "on None", "who was", "on revived", "on new", "who waits")]
    assert held(store_url, *everyone) == everyone[3:]


async def test_a_store_in_memory_erases_too():
    async with Till() as till:
        await till.publish_text(agent())
        run = (await till.make(pay("a", 1), thread_id="chat")).run_id

        assert not (await till.erase(thread_id="chat")).in_files
        assert (await till.runs.steps(run), (await till.runs.get(run)).input) == ([], None)
        assert verify(till.store).ok


def test_the_commands(cc2, tmp_path):
    store = tmp_path / "store.db"

    async def fill():
        async with Till(store) as till:
            await till.publish_text(agent(ASK))
            await till.make(pay("a", 1), thread_id="api:key_1/chat", user_id="ana")
            return (await till.make(pay("a", 500), user_id="ana")).run_id

    paused = asyncio.run(fill())

    for wrong in ([], ["--user", "ana", "--thread", "t"], ["--user", "ana", "--user", "bob"], ["--user", ""]):
        assert cc2("erase", *wrong, "--store", store).code == 2
    assert "not a duration" in cc2("prune", "--older-than", "90", "--store", store).err
    assert "once" in cc2("prune", "--older-than", "90d", "--older-than", "0d", "--store", store).err
    assert "Did you mean api:key_1/chat?" in cc2("erase", "--thread", "chat", "--store", store).out
    preview = cc2("erase", "--user", "ana", "--dry-run", "--store", store).out
    assert preview.startswith("Would erase 1 thread, with the data of 1 run and 1 certificate.\nWould spare 1 live run")
    done = json.loads(cc2("erase", "--user", "ana", "--json", "--store", store).out)
    assert (done["ok"], done["threads"], done["spared"][0]["run"]) == (True, 1, paused)
    verified = cc2("audit", "verify", "--replay", "--store", store)
    assert verified.code == 0
    assert "1 of them erased" in verified.out
    assert ", 1 erased" in verified.out
