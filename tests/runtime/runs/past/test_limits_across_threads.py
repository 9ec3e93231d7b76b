import asyncio
import threading

import pytest
from sqlalchemy import select, text

from cc2.runtime.gate import rejudge
from cc2.runtime.runs import inbox, services
from cc2.runtime.runs.lifecycle import release
from cc2.runtime.runs.past import StoredCalls, shared
from cc2.runtime.runs.stored import snapshots
from cc2.runtime.store import Store
from cc2.runtime.store.tables import INDEX_ENTRIES, METADATA, SHARED_INDEXES
from tests.support.desk import Question, certified
from tests.support.till import DAILY, Till, agent, pay

LIMIT = f"hard {DAILY} <= 100, on: :pay"
BY_ACCOUNT = LIMIT.replace("who", "account")
ASK = "escalate when: args.amount == 60, on: :pay"


def rows(store, table):
    with store.read() as tx:
        return tx.all(select(table))


async def test_a_limit_holds_over_threads_and_runs_with_none_until_its_window_closes(till, clock):
    await till.publish_text(agent(LIMIT))
    assert await till.allows(pay("ana", 40.1), thread_id="one") == [True]
    clock.move(12)
    assert await till.allows(pay("ana", 59.9), pay("ana", 0.01), pay("bo", 100)) == [True, False, True]
    clock.move(12.1)
    assert await till.allows(pay("ana", 40.2), pay("ana", 40.1), thread_id="two") == [False, True]


async def test_a_new_revision_counts_the_calls_before_it(till, monkeypatch):
    monkeypatch.setattr(shared, "CALLS_AT_A_TIME", 3)
    await till.publish_text(agent())
    await till.make(*[pay("ana", 10)] * 7, pay("bo", 10))
    await till.publish_text(agent(LIMIT, revision=2))
    assert await till.allows(pay("ana", 31), pay("ana", 30), pay("bo", 90)) == [False, True, True]


@pytest.mark.parametrize("older", ["", BY_ACCOUNT], ids=["with no rule", "under another key"])
async def test_the_calls_of_an_older_revision_count(till, older):
    await till.publish_text(agent(older, ASK))
    (step,) = (await till.make(pay("ana", 60, account="x"))).pending
    await till.publish_text(agent(LIMIT, revision=2))
    assert await till.allows(pay("ana", 10, account="y")) == [True]
    await till.runs.approve(step)
    await till.runs.resume(step.run)
    assert await till.allows(pay("ana", 31, account="y"), pay("ana", 30, account="y")) == [False, True]


async def test_an_approved_call_is_judged_again_at_its_new_time(till, clock):
    await till.publish_text(agent(LIMIT, ASK))
    ((first,), (second,)) = [(await till.make(pay("ana", 60))).pending for _ in range(2)]
    clock.move(20)
    for step in (first, second):
        await till.runs.approve(step)
    assert [(await till.runs.resume(step.run)).output for step in (first, second)] == [["returned"], ["denied"]]
    clock.move(20)
    assert await till.allows(pay("ana", 41)) == [False]


async def test_the_inbox_says_what_the_live_revision_would_with_or_without_an_index(till):
    def today():
        with till.store.read() as tx:
            return [item.today.outcome for item in inbox.items(tx, till.registry)]

    await till.publish_text(agent(ASK))
    for who in ("ana", "bo"):
        await till.make(pay(who, 60))
    await till.make(pay("ana", 41), pay("bo", 39))
    await till.publish_text(agent(LIMIT, ASK, revision=2))
    assert today() == ["deny", "escalate"]
    await till.make(pay("bo", 1))
    assert today() == ["deny", "escalate"]
    await till.make(pay("bo", 1))
    assert today() == ["deny", "deny"]


async def test_a_store_in_memory_keeps_old_runs_while_their_calls_count(clock, monkeypatch):
    monkeypatch.setattr(release, "KEPT_IN_MEMORY", 1)
    async with Till() as till:
        await till.publish_text(agent(LIMIT))
        for hours, kept in [(0, 3), (25, 0)]:
            for _ in range(kept):
                await till.make(pay("ana", 1))
            await till.make()
            clock.move(hours)
            with till.store.write() as tx:
                release.trim(tx)
            assert len(rows(till.store, INDEX_ENTRIES)) == kept


async def test_a_clock_that_steps_back_frees_nothing(till, clock):
    await till.publish_text(agent(LIMIT))
    await till.make(pay("ana", 70))
    clock.move(-48)
    assert await till.allows(pay("ana", 31), pay("bo", 70)) == [False, True]
    clock.move(48)
    assert await till.allows(pay("bo", 31)) == [False]


async def test_a_restarted_call_is_charged_once(till):
    await till.publish_text(agent(LIMIT))

    async def ask_once(*_):
        till.before_paying = None
        raise Question

    till.before_paying = ask_once
    paused = await till.make(pay("ana", 70), pay("ana", 31), pay("ana", 30))
    assert (await till.runs.resume(paused.run_id)).output == ["returned", "denied", "returned"]


@pytest.mark.parametrize("where", ["across threads", "in memory", "after a snapshot"])
async def test_a_restarted_call_counts_from_its_restart(till, clock, monkeypatch, where):
    if where == "after a snapshot":
        monkeypatch.setattr(services, "KEPT_HISTORIES", 0)
        monkeypatch.setattr(snapshots, "EVENTS_PER_SNAPSHOT", 1)
    rules = [LIMIT, "hard length(history(:pay, within: hours(2), across: :threads)) == 1, on: :note"]
    await till.publish_text(
        agent(*(each if where == "across threads" else each.replace(", across: :threads", "") for each in rules))
    )

    async def ask(*_):
        raise Question

    till.before_paying = ask
    paused = await till.make(pay("ana", 70), thread_id="t")
    for _ in range(2):
        clock.move(10)
        await till.runs.resume(paused.run_id)
    till.before_paying = None
    clock.move(10)
    assert (await till.runs.resume(paused.run_id)).output == ["returned"]
    assert await till.allows(["note", {}], pay("ana", 31), pay("ana", 30), thread_id="t") == [True, False, True]
    clock.move(23)
    assert await till.allows(pay("ana", 1), thread_id="t") == [False]
    clock.move(2)
    assert await till.allows(pay("ana", 100), thread_id="t") == [True]


async def test_a_restart_leaves_the_sums_of_the_calls_made_while_it_waited(till, clock):
    await till.publish_text(agent(LIMIT))

    async def ask(_, amount):
        if amount == 50:
            till.before_paying = None
            raise Question

    till.before_paying = ask
    paused = await till.make(pay("ana", 5), pay("ana", 50))
    assert await till.allows(pay("ana", 10), pay("ana", 20)) == [True, True]
    clock.move(20)
    await till.runs.resume(paused.run_id)
    assert await till.allows(pay("ana", 16), pay("ana", 15)) == [False, True]
    await till.publish_text(agent(LIMIT.replace("24", "23"), revision=2))
    clock.move(5)
    assert await till.allows(pay("ana", 36), pay("ana", 35)) == [False, True]


async def test_a_window_may_begin_at_any_time(till):
    await till.publish_text(agent(LIMIT.replace("args.who,", "args.who and it.at > args.account,")))
    assert await till.allows(pay("ana", 70, account=0), pay("ana", 70, account=1e30)) == [True, True]


async def test_a_denial_quotes_no_item_of_another_threads_result(till):
    items = "last(:note, within: hours(1), across: :threads).result"
    rule = f"hard sum(for(item <- {items}, do: price(item))) < 10, on: :pay"
    await till.publish_text("rule price(item), args.account[item]" + agent(rule))
    await till.make(["note", {"gives": ["insulin"]}])
    denied = await till.make(pay("ana", 1, account={}))
    assert denied.output == ["denied"] and "insulin" not in denied.metadata["said"][0]


async def test_a_scope_counts_its_retired_agents_and_an_agent_counts_others_on_its_thread(till):
    scope = f'scope "/shop" do\n govern do\n {LIMIT}\n end\nend\n'
    await till.publish_text(scope + agent(name="old", options=', scope: "/shop/old"') + agent(name="outsider"))
    await till.make(pay("ana", 50), name="old")
    await till.make(pay("ana", 20), name="outsider", thread_id="shared")
    await till.publish_text(scope + agent(options=', scope: "/shop/till"') + agent(name="outsider"))
    assert await till.allows(pay("ana", 31), thread_id="shared") == [False]
    assert await till.allows(pay("ana", 51), pay("ana", 50)) == [False, True]


async def test_a_key_of_another_type_or_a_missing_amount_makes_the_total_unknown(till):
    await till.publish_text(agent(LIMIT))
    await till.publish_text(agent(revision=2))
    await till.make(pay("ana", "ten"))
    await till.publish_text(agent(LIMIT, revision=3))
    assert await till.allows(pay("ana", 1), pay("bo", 1)) == [False, True]
    await till.publish_text(agent(revision=4))
    await till.make(pay(None, 5))
    await till.publish_text(agent(LIMIT, revision=5))
    assert await till.allows(pay("bo", 1)) == [False]


@pytest.mark.parametrize("key", ["it.args.who == args.who", "it.result.who == args.who"])
async def test_outcomes_on_other_threads_are_read_as_they_stand(till, key):
    noted = f"called(:note, where: {key}, within: hours(1), across: :threads)"
    await till.publish_text(agent(f"hard not {noted}, on: :pay"))
    assert await till.allows(pay("ana", 1)) == [True]
    await till.make(["note", {"who": "bo", "gives": {"who": "bo"}}])
    assert await till.allows(pay("ana", 1), pay("bo", 1)) == [True, False]
    unanswered = await till.make(["note", {"who": "ana", "gives": "no answer"}])
    assert await till.allows(pay("ana", 1)) == [False]
    (step,) = await till.runs.pending(unanswered.run_id)
    await till.runs.settle(step, happened=False)
    assert await till.allows(pay("ana", 1)) == [True]


async def test_calls_on_different_threads_have_one_order(till):
    def last(kind):
        return f'last(:note, where: it.args.kind == "{kind}", within: hours(1), across: :threads).index'

    await till.publish_text(agent(f"hard {last('grant')} > {last('revoke')}, on: :pay"))
    for kind, allowed in [("revoke", False), ("grant", True), ("revoke", False), ("grant", True)]:
        await till.make(["note", {"kind": kind}])
        assert await till.allows(pay("ana", 1)) == [allowed]


async def test_encrypted_threads_count_and_their_values_are_not_indexed_in_clear(till):
    await till.publish_text(agent(LIMIT))
    await till.make(pay("ana", 11))
    secretive = "capability :pay, args: [who: :string, amount: :number, pin: :secret]"
    await till.publish_text(agent(LIMIT, revision=2, capabilities=secretive))
    calls = pay("ana", 77.25, pin="9911"), pay("ana", 12, pin="9911"), pay("ana", 11.75, pin="9911")
    assert await till.allows(*calls) == [True, False, True]
    assert [row.sums.startswith("cc2-aes") for row in rows(till.store, INDEX_ENTRIES)] == [True] * 3


async def test_a_secret_of_another_thread_is_withheld_from_this_one(till):
    read = "last(:note, within: hours(1), across: :threads).result"
    secretive = "capability :pay, args: [who: :string, amount: :number, pin: :secret]"
    await till.publish_text(agent(f'hard args.amount == 1 or {read} != "", on: :pay', capabilities=secretive))
    await till.make(pay("ana", 1, pin="plum-9911"), ["note", {"gives": "your pin is plum-9911"}])
    assert await till.allows(pay("ana", 2, pin="other")) == [False]
    assert not any("plum" in repr(rows(till.store, table)) for table in METADATA.tables.values())


async def test_a_total_outlives_the_events_of_its_calls(till):
    await till.publish_text(agent(LIMIT))
    await till.make(pay("ana", 70))
    with till.store.write() as tx:
        tx.run(text("DELETE FROM cc2_events"))
    assert await till.allows(pay("ana", 31), pay("ana", 30)) == [False, True]


async def test_an_index_that_nobody_reads_is_dropped(till, clock):
    await till.publish_text(agent(LIMIT))
    await till.make(pay("ana", 70, account="x"))
    await till.publish_text(agent(BY_ACCOUNT, revision=2))
    for _ in range(3):
        assert await till.allows(pay("ana", 1, account="x")) == [True]
        clock.move(13)
    assert (len(rows(till.store, SHARED_INDEXES)), len(rows(till.store, INDEX_ENTRIES))) == (1, 4)


async def test_a_certificate_replays_with_no_store(till, clock):
    await till.publish_text(agent(LIMIT, "hard now() > 0, on: :pay"))
    await till.make(pay("ana", 70), pay("ana", 70))
    with till.store.read() as tx:
        plan = till.registry.agent(tx, "till", till.registry.current(tx)).verdict_plan
    found = certified(till, kind="call")
    assert [rejudge(plan, each.data["evidence"]).outcome for each in found] == ["allow", "deny"]


async def test_of_many_runs_at_once_only_those_within_the_limit_pay(till):
    await till.publish_text(agent(LIMIT))
    await asyncio.gather(*(till.make(pay(who, 30)) for who in ["ana", "bo"] * 12))
    assert sorted(till.paid) == [("ana", 30)] * 3 + [("bo", 30)] * 3


async def test_on_postgresql_a_verdict_waits_only_for_those_under_its_key(postgres_url, monkeypatch):
    holding, go, lock_for = threading.Event(), threading.Event(), StoredCalls.lock_for

    def held_up(self, call, **options):
        indexes = lock_for(self, call, **options)
        if call.record.args["amount"] == 70:
            holding.set()
            go.wait(30)
        return indexes

    with Store.open(postgres_url) as store:
        async with Till(store) as till:
            await till.publish_text(agent(ASK))
            (older,) = (await till.make(pay("ana", 60))).pending
            await till.runs.approve(older)
            await till.publish_text(agent(LIMIT, revision=2))
            # A first key of an unusual type must not make the later ones wait for each other.
            await till.make(pay(None, 1), pay("cy", 1))
            till.paid.clear()
            monkeypatch.setattr(StoredCalls, "lock_for", held_up)
            first = asyncio.create_task(till.allows(pay("ana", 70)))
            await asyncio.to_thread(holding.wait, 30)
            rivals = asyncio.gather(till.allows(pay("ana", 31)), till.runs.resume(older.run))
            assert await till.allows(pay("bo", 100)) == [True]
            await asyncio.sleep(0.2)
            assert till.paid == [("bo", 100)]
            go.set()
            assert (await first, (await rivals)[0]) == ([True], [False])
