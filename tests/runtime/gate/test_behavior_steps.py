import pytest

from cc2.runtime.gate.questions import Deliberation, ProposedCall
from cc2.runtime.gate.steps import choose, infeasible, step_arguments
from tests.runtime.gate.threads import thread

MODELS = """
capability :small, cost: 1, confidence: 0.6, latency: 10
capability :medium, cost: 2, confidence: 0.9, latency: 10
capability :large, cost: 9, confidence: 0.95, latency: 90
"""


@pytest.mark.parametrize(
    ("govern", "best"),
    [
        ("", 0),
        ("prefer low_latency()", 0),
        ("prefer high_confidence()", 2),
        ("prefer low_cost()\nprefer high_confidence()", 1),
        ("prefer low_cost()\nsoft calling(:large), weight: 2", 2),
        ("prefer high_confidence()\nbudget cost: 5", 1),
        ("prefer low_cost()\nhard false, on: [:small]", 1),
        ("hard false", None),
    ],
)
def test_choose_takes_the_best_feasible_option_and_the_first_of_equals(govern, best):
    asking = thread(govern, MODELS)
    options = [[ProposedCall(tool)] for tool in ("small", "medium", "large")]
    assert choose(asking.gate, asking.state, options).index == best


def test_a_pipeline_that_the_budget_cannot_finish_is_not_chosen():
    asking = thread("budget cost: 9", MODELS)
    choice = choose(
        asking.gate, asking.state, [[ProposedCall("small"), ProposedCall("large")], [ProposedCall("large")]]
    )
    assert (choice.index, choice.verdicts[0].deciding[0].gate) == (1, "budget")


def running(steps, **situation):
    declared = f"capability :pay\nbehavior :b, triggers_on: [:e] do\nsequence do\n{steps}\nend\nend"
    asking = thread("", declared, "fact :answer, initially: :unknown", behavior="b", **situation)
    return asking, asking.gate.plan.behaviors["b"].steps[0]


@pytest.mark.parametrize(("given", "outcome"), [({"n": 1}, "allow"), ({"n": 9}, "escalate"), ({}, "escalate")])
def test_deliberate_pauses_unless_its_condition_is_false(given, outcome):
    asking, step = running("deliberate when: input.n > 5", input=given)
    assert asking.judge(Deliberation(step, asking.situation)).outcome == outcome


def test_a_steps_arguments_are_worked_out_and_missing_ones_left_out():
    written = "pay(a: input.n, b: input.gone, c: nil, d: [belief(:answer), user])"
    asking, step = running(written, input={"n": 3}, user="ann")
    values = step_arguments(asking.state, step.arguments, asking.situation)
    assert values == {"a": 3, "c": None, "d": [0.5, "ann"]}


CHAIN = """
capability :fetch, feeds_into: :page, phase: :retrieve, confidence: 0.5, cost: 2
capability :read, accepts_from: :page, phase: :act, cost: 2
capability :sign, accepts_from: :letter
capability :send, min_confidence: 0.6
"""


def chained(steps):
    asking = thread("budget cost: 5", f"{CHAIN}behavior :b, triggers_on: :e do\nsequence do\n{steps}\nend\nend")
    return asking, asking.gate.plan.behaviors["b"].steps[0]


@pytest.mark.parametrize(
    ("steps", "why"),
    [
        ("fetch() |> sign()", "sign accepts [:letter]"),
        ("read() |> fetch()", "cannot follow read"),
        ("fetch() |> send()", "send needs confidence 0.6"),
        ("fetch() |> read() |> read()", "it costs 6"),
    ],
)
def test_a_pipeline_that_is_zero_is_denied_as_a_whole(steps, why):
    asking, step = chained(steps)
    verdict = infeasible(asking.gate, step, "b")
    assert (verdict.outcome, verdict.gates[0]["rung"]) == ("deny", "alethic")
    assert why in verdict.explanation


def test_a_pipeline_that_is_zero_is_not_chosen():
    asking, step = chained("choose do fetch() |> sign(); fetch() |> read() end")
    options = [[ProposedCall(call.tool) for (call,) in option.stages] for option in step.options]
    assert choose(asking.gate, asking.state, options, written=step.options).index == 1
