"""The laws of `&` and `|>`, on pipelines as the compiler reads them."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cc2.compiler.model.plans import Capability, Clause
from cc2.compiler.semantics.plans.pipelines import assess
from tests.support.programs import program

TOOLS = """
fact :done
agent :a do
  capability :find, cost: 0.1, confidence: 0.9, latency: 7, feeds_into: ["memory.doc"], phase: :retrieve
  capability :rank, cost: 0.2, confidence: 0.7, latency: 3, accepts_from: ["memory.*"], feeds_into: [:list]
  capability :send, cost: 4, latency: 9, accepts_from: [:list], phase: :act, min_confidence: 0.6
  capability :note, confidence: 0.95, sets: [:done]
end
"""
CALLS = st.sampled_from(["find()", "rank()", "send()", "note()"])
SETS = st.lists(CALLS, min_size=1, max_size=3).map(lambda calls: f"({' & '.join(calls)})")
PIPELINES = st.lists(SETS, min_size=1, max_size=2).map(lambda stages: f"({' |> '.join(stages)})")
few = settings(max_examples=15)


def meaning(text):
    checked = program(f"{TOOLS}coalition :team, agents: [:a] do\nensure done()\ncompose {text}\nend")
    held = checked.agents["a"].capabilities
    stages = [[held[call.tool] for call in stage] for stage in checked.coalitions["team"].compose.stages]
    return stages, assess(stages)


@few
@given(SETS, SETS, SETS)
def test_and_is_associative_commutative_and_idempotent_with_identity_none(a, b, c):
    assert meaning(f"({a} & {b}) & {c}") == meaning(f"{a} & ({b} & {c})")
    assert meaning(f"{a} & {b}") == meaning(f"{b} & {a}")
    assert meaning(f"{a} & {a}") == meaning(f"{a} & none") == meaning(f"none & {a}") == meaning(a)


@few
@given(PIPELINES, PIPELINES, PIPELINES)
def test_pipe_is_associative_with_identity_id(a, b, c):
    assert meaning(f"({a} |> {b}) |> {c}") == meaning(f"{a} |> ({b} |> {c})")
    assert meaning(f"{a} |> id") == meaning(f"id |> {a}") == meaning(a)


@few
@given(PIPELINES, PIPELINES)
def test_quantities_compose_and_zero_absorbs(a, b):
    first, second, both = (meaning(text)[1] for text in (a, b, f"{a} |> {b}"))
    assert math.isclose(both.cost, first.cost + second.cost)
    assert math.isclose(both.confidence, first.confidence * second.confidence)
    assert both.latency == max(first.latency, second.latency)
    assert both.fault or not (first.fault or second.fault)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("find() |> rank() |> send()", None),
        ("find() & note() |> send()", None),
        ("find() |> send()", 'send accepts [:list], but find before it feeds [:"memory.doc"]'),
        ("send() |> note() |> find()", "find is in phase :retrieve, which cannot follow send in phase :act"),
        ("note() |> find() |> rank() |> send()", "send needs confidence 0.6, but the stages before it give 0.5985"),
    ],
)
def test_what_makes_a_pipeline_zero(text, fault):
    assert meaning(text)[1].fault == fault


def test_a_budget_is_judged_on_the_costs_as_written():
    stages = [[Capability(name="a", cost=0.1)], [Capability(name="b", cost=0.2)]]
    assert assess(stages, [Clause(kind="budget", cost=0.3, calls=2)]).fault is None
    assert assess(stages, [Clause(kind="budget", cost=0.29)]).fault == "it costs 0.3, and the budget is 0.29"
    assert assess(stages, [Clause(kind="budget", calls=1)]).fault == "it makes 2 calls, and the budget is 1"
