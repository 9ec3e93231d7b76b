"""A harness that starts a long thread from its snapshot must judge as one that has read every event."""

import json
import random
from types import SimpleNamespace

import pytest

from cc2.compiler.semantics import build_verdict_plan
from cc2.runtime.calls import ThreadHistory, dumps
from cc2.runtime.gate import CallEnded, CallStarted, Gate, RunStarted
from cc2.runtime.runs import services
from cc2.runtime.runs.stored import history
from tests.support.programs import program
from tests.support.till import Till, agent, pay

RULES = [
    "hard total(:pay, :amount, where: it.args.who == args.who, within: hours(5)) <= 60, on: :pay",
    'hard args.who != "a" or called(:note, where: it.args.who == args.who, within: hours(3)), on: :pay',
    'hard args.who != "b" or last(:note, where: it.result.who == args.who).result.open, on: :pay',
    'hard args.who != "c" or mentions(said(), "c3"), on: :pay',
    'hard args.who != "d" or (length(history(:note, where: it.args.who == "d")) > 1 and calls(:pay) < 70), on: :pay',
    'hard args.who != "e" or (last(:note).args.who != "a" and total(:pay, :amount) < 700), on: :pay',
    "shield always(implies(args.amount > 15, always(args.amount > 2))), on: :pay",
]


def any_call(rng):
    who = rng.choice("abcde")
    gives = rng.choice([{"who": who, "open": rng.random() < 0.7}] * 8 + ["text", None, "an error"])
    return rng.choice([pay(who, rng.randrange(1, 20)), ["note", {"who": who, "gives": gives}]])


async def test_a_cold_harness_judges_as_a_warm_one(store, clock, monkeypatch):
    rng, outcomes = random.Random(3), set()
    warm = Till()
    monkeypatch.setattr(services, "KEPT_HISTORIES", 0)
    async with warm, Till(store) as cold:
        for till in (warm, cold):
            await till.publish_text(agent(*RULES))
        for turn in range(30):
            calls, options = [any_call(rng) for _ in range(6)], {"thread_id": "t", "message": f"c{turn // 4}"}
            expected = await warm.allows(*calls, **options)
            assert await cold.allows(*calls, **options) == expected
            outcomes |= {(turn > 12, each[1]["who"], ran) for each, ran in zip(calls, expected, strict=True)}
            clock.move(1.1)
    assert {(True, who, ran) for who in "abe" for ran in (True, False)} <= outcomes


@pytest.mark.parametrize("rule", [RULES[0], "hard total(:pay, :amount) <= 60, on: :pay"])
async def test_a_run_on_a_long_thread_reads_few_of_its_events(tmp_path, monkeypatch, rule):
    async with Till(tmp_path / "store.db") as first:
        await first.publish_text(agent(rule))
        await first.make(*[pay("ana", 0.5)] * 119, thread_id="t")
    read, decode = [], history.event_from_json
    monkeypatch.setattr(history, "event_from_json", lambda data: read.append(data) or decode(data))
    async with Till(tmp_path / "store.db") as second:
        assert await second.allows(pay("ana", 0.5), pay("ana", 0.5), thread_id="t") == [True, False]
    assert len(read) < 100


def test_a_snapshot_restores_every_field_of_the_state():
    facts = "fact :open, initially: :unknown\nfact :sent\n"
    declared = "capability :note, may_set: :open\ncapability :pay, sets: :sent, cost: 0.1, confidence: 0.9"
    gate = Gate(build_verdict_plan(program(facts + agent(*RULES, capabilities=declared)), "till"))
    gates = SimpleNamespace(team=None, callee_gates={}, gate=lambda _=None: gate)
    paying = {"actor": "till", "tool": "pay", "cost": 0.1, "confidence": 0.9, "could_set": ("sent",)}
    events = [
        RunStarted(facts={"open": 0.7}),
        CallStarted(id="1", actor="till", tool="note", could_set=("open",), at=1.0),
        CallEnded(id="1", result='{"a": 1}', changes={"open": False}),
        CallStarted(id="2", arguments={"who": "a", "amount": 16.1}, at=2.0, **paying),
        CallEnded(id="2", ending="cut_off", changes={"sent": None}),
        CallStarted(id="3", actor="other", tool="note", could_set=("open",), at=3.0),
        CallEnded(id="3", result='{"a": 2}'),
    ]
    whole = ThreadHistory(gates, events, thread="t")

    restored = ThreadHistory.from_snapshot(gates, "t", json.loads(dumps(whole.snapshot())))

    def fields(history):
        state = {name: value for name, value in vars(history.overall).items() if name not in ("past", "_log")}
        kinds = type(state["result"]), type(state["last"]["note"]["result"])
        return state | {"_facts": vars(state["_facts"])}, kinds, vars(history.unknown), history.callers

    assert fields(restored) == fields(whole)
