"""A move that is observed while a coalition's step is on its way is applied before that step is judged."""

import threading

import pytest
from langgraph.types import interrupt

from cc2 import Harness
from cc2.runtime.operations import run_control
from cc2.runtime.runs.dispatch import journal
from cc2.runtime.runs.errors import RunFailed
from tests.runtime.engines.shared import approve, with_langgraph

HARBOUR = """
fact [:sailed, :chained, :greeted]

agent :pilot do
  capability :sail, sets: [:sailed]
  capability :unchain, clears: [:chained]
  govern do
    escalate when: args.night, on: [:sail]
  end
end
environment :customs do
  capability :chain, requires: not sailed(), sets: [:chained], times: 1
  capability :recall, requires: sailed(), clears: [:sailed], times: 1
  capability :impound, requires: sailed(), sets: [:chained], times: 1
  capability :wave, sets: [:greeted], times: 1
end
coalition :voyage, agents: [:pilot] do
  ensure sailed()
  floor entrench(not (sailed() and chained()))
end
"""


@pytest.fixture
async def port(store, publish):
    done = []

    async def sail(night: bool):
        done.append("sail")

    async def unchain():
        done.append("unchain")

    async with Harness(store=store) as harness:
        harness.install_tools(sail, unchain)
        await publish(harness, HARBOUR)
        yield harness, done


def chain_in_hook(harness, at_call):
    """The move is stored as another process would store it, with no word to the run."""
    seen = []

    def hook(call):
        seen.append(call.tool)
        if len(seen) == at_call:
            run_control.observe(harness.store, call.run_id, "customs", "chain")

    harness.add_hook("before_tool", hook)


async def test_a_move_during_the_hooks_comes_first(port):
    harness, done = port
    chain_in_hook(harness, 1)
    result = await harness.agents.invoke("voyage", {"night": False})
    assert done == ["unchain", "sail"] and result.output["ending"] == "won"
    steps = await harness.runs.steps(result.run_id)
    assert [(step.tool, step.state) for step in steps] == [
        ("chain", "applied"),
        ("unchain", "returned"),
        ("sail", "returned"),
    ]


async def test_a_move_comes_before_a_step_that_has_been_approved(port):
    harness, done = port
    chain_in_hook(harness, 2)
    paused = await harness.agents.invoke("voyage", {"night": True})
    await approve(harness, *paused.pending)
    again = await harness.runs.resume(paused.run_id)
    assert done == ["unchain"]
    await approve(harness, *again.pending)
    assert (await harness.runs.resume(paused.run_id)).output["ending"] == "won" and done == ["unchain", "sail"]


async def sailing_during(move, harness, done):
    async def sail(night: bool):
        done.append("sail")
        await harness.runs.observe((await harness.runs.list())[0].id, "customs", move)

    harness.install_tools(sail)
    return await harness.agents.invoke("voyage", {"night": False})


async def test_a_move_during_the_last_step_that_breaks_a_floor_fails_the_run(port):
    with pytest.raises(RunFailed, match="broken by a move"):
        await sailing_during("impound", *port)


async def test_a_move_during_the_last_step_is_applied_and_repeats_no_step(port):
    result = await sailing_during("recall", *port)
    assert (result.output["ending"], result.facts["sailed"], port[1]) == ("won", False, ["sail"])


async def test_an_illegal_move_during_the_last_step_is_put_to_a_person(port):
    harness, done = port
    paused = await sailing_during("chain", harness, done)
    assert [step.kind for step in paused.pending] == ["illegal_move"]
    await approve(harness, *paused.pending)
    assert (await harness.runs.resume(paused.run_id)).output["ending"] == "won" and done == ["sail"]


async def resumed_after(move, harness, done):
    async def sail(night: bool):
        interrupt("cast off?")
        done.append("sail")

    harness.install_tools(sail)
    paused = await harness.agents.invoke("voyage", {"night": False})
    await harness.runs.observe(paused.run_id, "customs", move)
    return await harness.runs.resume(paused.run_id, resume="yes")


@with_langgraph
async def test_a_move_comes_before_an_interrupted_step_starts_again(port):
    harness, done = port
    with pytest.raises(RunFailed, match="is denied"):
        await resumed_after("chain", harness, done)
    assert done == []


@with_langgraph
async def test_an_interrupted_step_goes_on_after_a_move_that_does_not_bar_it(port):
    harness, done = port
    result = await resumed_after("wave", harness, done)
    assert done == ["sail"] and result.output["ending"] == "won" and result.facts["greeted"]


@with_langgraph
async def test_a_move_that_commits_while_the_step_waits_for_its_lock_comes_first(port, monkeypatch):
    harness, done = port
    saved, committing, observers = threading.Event(), threading.Event(), []
    save_step, entry_write = run_control.save_step, journal.entry_write

    def save_and_linger(tx, step):
        save_step(tx, step)
        saved.set()
        committing.wait(30)
        # Long enough for the step's own transaction to reach the lock that this one holds.
        threading.Event().wait(0.2)

    def observed_meanwhile(claim, *arguments, **options):
        if not observers:
            move = (harness.store, claim.run_id, "customs", "chain")
            observers.append(threading.Thread(target=run_control.observe, args=move))
            observers[0].start()
            saved.wait(30)
            committing.set()
        return entry_write(claim, *arguments, **options)

    monkeypatch.setattr(run_control, "save_step", save_and_linger)
    monkeypatch.setattr(journal, "entry_write", observed_meanwhile)
    await harness.agents.invoke("voyage", {"night": False})
    observers[0].join()
    assert done == ["unchain", "sail"]
