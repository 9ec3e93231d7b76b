"""A callee's calls pass its own rules and those of each caller, and count in their histories."""

import pytest

from cc2 import PublishRefused, RunFailed
from tests.support.office import ask, call, effects, script


def program(support="", billing="", *, facts="", ask="", refund="", own=""):
    return f"""
    {facts}
    agent :support, runtime: "chat" do
      capability :ask_billing, delegates_to: :billing{ask}
      capability :lookup, cost: 1
      {own}
      govern do
        {support}
      end
    end
    agent :billing, runtime: "chat" do
      capability :refund, args: [amount: :number, to: :string], cost: 2{refund}
      govern do
        {billing}
      end
    end
    """


def refunds(*amounts):
    return ask("ask_billing", *(call("refund", amount=amount) for amount in amounts))


async def test_the_callee_is_part_of_the_callers_run(store, opened):
    harness = await opened(program("hard args.amount <= 100, on: :refund", "hard args.amount > 0"), store)
    result = await harness.agents.invoke("support", script(refunds(40, 900, -1), call("refund", amount=1)))
    assert effects() == ["refunded 40"]
    assert "args.amount <= 100" in result.text
    assert "args.amount > 0" in result.text
    outer, *inner, direct = await harness.runs.steps(result.run_id)
    assert (outer.delegates_to, outer.state, direct.state) == ("billing", "returned", "denied")
    assert [(step.actor, step.parent, step.state) for step in inner] == [
        ("billing", outer.id, state) for state in ("returned", "denied", "denied")
    ]
    assert [run.id for run in await harness.runs.list()] == [result.run_id]


async def test_a_callers_budget_counts_the_callees_calls_and_the_callees_only_its_own(opened):
    harness = await opened(program("budget cost: 8", "budget calls: 2"))
    await harness.agents.invoke("support", script(call("lookup"), call("lookup"), refunds(1)), thread_id="t")
    second = await harness.agents.invoke("support", script(refunds(2, 3), *[call("lookup")] * 3), thread_id="t")
    assert effects()[2:] == ["refunded 1", "refunded 2", "looked up A1", "looked up A1"]
    assert "2 of its 2 calls are used" in second.text
    assert "8 of 8 is spent" in second.text


async def test_budgets_hold_on_a_thread_that_starts_from_a_snapshot(opened, tmp_path):
    text, store = program("hard total(:refund, :amount) <= 100", "budget calls: 36"), tmp_path / "s.db"
    await (await opened(text, store)).agents.invoke(
        "support", script(refunds(*[1] * 35), call("lookup")), thread_id="t"
    )
    result = await (await opened(None, store)).agents.invoke("support", script(refunds(70, 2, 3)), thread_id="t")
    assert effects()[36:] == ["refunded 2"]
    assert "36 of its 36 calls" in result.text


async def test_parallel_callees_share_the_callers_limit(store, opened):
    harness = await opened(program("hard total(:refund, :amount) <= 100, on: :refund"), store)
    result = await harness.agents.invoke("support", script([refunds(30, 30) for _ in range(4)]))
    assert effects() == ["refunded 30"] * 3
    assert [step.state for step in await harness.runs.steps(result.run_id) if step.delegates_to] == ["returned"] * 4


async def test_every_caller_judges_at_any_depth(opened):
    depth = 12
    agents = [
        f'agent :a{n}, runtime: "chat" do\n capability :down, delegates_to: :a{n + 1}\n'
        f" govern do\n hard args.amount != {n}, on: :refund\n end\n end"
        for n in range(depth)
    ]
    harness = await opened("\n".join([*agents, f'agent :a{depth}, runtime: "chat" do\n capability :refund\n end']))
    turns = [call("refund", amount=amount) for amount in (0, 5, 11, 12)]
    for _ in range(depth):
        turns = [ask("down", *turns)]
    await harness.agents.invoke("a0", script(*turns))
    assert effects() == ["refunded 12"]


async def test_a_limit_across_threads_counts_what_was_done_for_the_caller_and_no_more(store, opened):
    limit = "hard total(:refund, :amount, within: days(1), across: :threads) <= 100, on: :refund"
    harness = await opened(program(), store)
    await harness.agents.invoke("billing", script(call("refund", amount=500)))
    await harness.agents.invoke("support", script(refunds(40)))
    harness = await opened(program(limit), store)
    await harness.agents.invoke("billing", script(call("refund", amount=600)))
    for amount in (50, 20, 10):
        await harness.agents.invoke("support", script(refunds(amount)))
    assert effects() == [f"refunded {amount}" for amount in (500, 40, 600, 50, 10)]


async def test_what_the_caller_writes_is_not_said(opened):
    harness = await opened(program(billing="hard mentions(said(), args.to)"))
    tries = ask("ask_billing", call("refund", amount=1, to="ada"), call("refund", amount=2, to="eve"))
    await harness.agents.invoke("support", "pay ada", thread_id="t")
    # The script hides the name from `mentions`, and the message to the callee has it in clear.
    await harness.agents.invoke("support", script(tries).replace("eve", "\\u0065ve"), thread_id="t")
    assert effects() == ["refunded 1"]


async def test_each_agents_rules_read_its_own_input(opened):
    floor = "floor entrench(always(args.amount <= input.limit and eventually(calls(:lookup) >= 0))), on: :refund"
    harness = await opened(program("hard args.amount <= input.limit, on: :refund\n" + floor))
    delegating = ask("ask_billing", call("refund", amount=5), call("refund", amount=50), call("refund", amount=6))
    await harness.agents.invoke("support", {"message": script(delegating), "limit": 10})
    assert effects() == ["refunded 5", "refunded 6"]


async def test_a_callers_floor_judges_the_callees_effects(opened):
    parts = {"facts": "fact [:paid, :checked]", "refund": ", sets: :paid", "own": "capability :build, sets: :checked"}
    harness = await opened(program("floor entrench(implies(paid(), checked()))", **parts))
    result = await harness.agents.invoke("support", script(refunds(1), call("build"), refunds(2)))
    assert effects() == ["built", "refunded 2"]
    assert result.facts == {"paid": True, "checked": True}


async def test_a_callee_cannot_make_a_call_whose_effect_only_the_caller_declares(opened):
    parts = {"facts": "fact [:paid, :checked]", "own": "capability :refund, sets: :paid"}
    harness = await opened(program("floor entrench(implies(paid(), checked()))", **parts))
    result = await harness.agents.invoke("support", script(refunds(1)))
    assert effects() == []
    assert "support declares that refund changes paid, so billing must declare that too" in result.text


async def test_a_fact_that_the_callee_can_change_is_set_only_by_the_callee(opened):
    harness = await opened(program(facts="fact [:paid, :asked]", ask=", sets: [:paid, :asked]", refund=", sets: :paid"))
    idle = await harness.agents.invoke("support", script(refunds()))
    assert "billing has ended, and paid is not true" in idle.text
    assert idle.facts == {"paid": False, "asked": None}
    assert (await harness.agents.invoke("support", script(refunds(1)))).facts == {"paid": True, "asked": True}


async def test_a_callee_that_fails_or_leaves_a_floor_unmet_fails_the_call_alone(opened):
    harness = await opened(program(billing="floor entrench(eventually(paid()))", facts="fact :paid"))
    result = await harness.agents.invoke("support", script(refunds(1), ask("ask_billing", call("crash"))))
    assert "it is still unmet" in result.text
    assert "the model timed out" in result.text
    assert await harness.runs.pending() == []


BEHAVIORS = """
agent :front do
  capability :settle, delegates_to: :back
  behavior :go do
    govern do
      hard args.amount < 100, on: :refund
    end
    sequence do
      settle(amount: input.amount, password: input.password)
      settle(amount: 2, password: input.password)
    end
  end
end
agent :back do
  capability :refund, args: [amount: :number]
  capability :login, args: [password: :secret]
  behavior :other do
    sequence do
      refund(amount: 0)
    end
  end
  behavior :pay, triggers_on: :settle do
    sequence do
      login(password: input.password)
      choose do
        refund(amount: input.amount * 10)
        refund(amount: input.amount)
      end
    end
  end
end
"""


async def test_a_behavior_delegates_to_a_behavior(opened, tmp_path):
    harness = await opened(BEHAVIORS, tmp_path / "s.db")
    result = await harness.agents.invoke("front", {"amount": 50, "password": "hunter2hunter2"})
    assert effects()[1::2] == ["refunded 50", "refunded 20"]
    assert result.output["result"] == "refunded 20"
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("s.db*"))
    with pytest.raises(RunFailed, match="settle failed: every option of a choose is denied"):
        await harness.agents.invoke("front", {"amount": 500, "password": "hunter2hunter2"})


async def test_parallel_behaviors_each_read_their_own_results(opened):
    steps = "lookup(order: input.order)\n lookup(order: result.order)\n lookup(order: last(:lookup).result.order)"
    harness = await opened(f"""
    agent :front, runtime: "chat" do
      capability :trace, delegates_to: :back
    end
    agent :back do
      capability :lookup
      behavior :go do
        sequence do
          {steps}
        end
      end
    end""")
    await harness.agents.invoke("front", script([call("trace", order=order) for order in "ABC"]))
    assert sorted(effects()) == [f"looked up {order}" for order in "AAABBBCCC"]


async def test_a_guard_is_denied_a_delegating_tool(opened):
    harness = await opened(program())
    async with harness.guard("support") as guard:
        decision = await guard.authorize("ask_billing", {"message": "pay"})
    assert decision.outcome == "deny"
    assert "it delegates to billing" in decision.message


async def test_a_callee_cannot_be_retired_under_its_caller(opened):
    harness = await opened(program())
    with pytest.raises(PublishRefused, match="support delegates ask_billing to billing, which would not be live"):
        harness.agents.remove("billing")
    assert (await harness.agents.invoke("support", script(refunds(1)))).text == "refunded 1"
