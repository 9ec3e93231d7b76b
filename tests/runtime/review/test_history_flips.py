"""Selections in real runs: what a publish accepts, what would flip under a new rule, and that certificates replay."""

import json

from tests.support.till import DAILY, Till, agent, pay


async def test_a_limit_across_threads_flips_the_calls_that_other_threads_left_no_room_for(cc2, tmp_path, monkeypatch):
    monkeypatch.setenv("CC2_STORE", location := str(tmp_path / "store.db"))
    monkeypatch.delenv("CC2_APP", raising=False)
    async with Till(location) as till:
        await till.publish_text(agent("hard args.amount <= 100, on: :pay"))
        for thread, who, amount in [("y", "ana", 61), ("x", "bo", 62), ("x", "ana", 63), ("y", "bo", 30)]:
            assert await till.allows(pay(who, amount), thread_id=thread) == [True]
        (tmp_path / "new.cc2").write_text(stricter := agent(f"hard {DAILY} <= 100, on: :pay", revision=2))
        (review,) = json.loads(cc2("publish", tmp_path / "new.cc2", "--dry-run", "--json").out)["reviews"]
        assert review["replayed"] == 4
        over = 'pay(account: nil, amount: 63, pin: nil, who: "ana")'
        assert [(flip["call"], flip["after"]) for flip in review["flips"]] == [(over, "deny")]

        await till.publish_text(stricter)
        assert await till.allows(pay("bo", 9), pay("bo", 8), thread_id="z") == [False, True]
    assert "6 verdicts replayed and confirmed" in cc2("audit", "verify", "--replay").out


async def test_a_selection_of_several_tools_may_read_an_argument_that_only_one_has():
    async with Till() as till:
        rule = 'hard not called([:pay, :note], where: it.tool == "note" and it.args.kind == "stop"), on: :pay'
        await till.publish_text(agent(rule, capabilities="capability :pay\ncapability :note"))
        assert await till.allows(pay("ana", 1), ["note", {"kind": "stop"}], pay("ana", 1)) == [True, True, False]
