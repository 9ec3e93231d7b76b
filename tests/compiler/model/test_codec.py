import json
from dataclasses import dataclass, replace

import pytest

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.codec import decode, digest, encode, stored
from cc2.compiler.model.plans import AgentPlan, Behavior, Call, Capability, Choose, Clause, Pipeline
from cc2.compiler.source import Span

LIMIT = Clause(kind="hard", condition=ex.Compare("<=", ex.Field("args", ("amount",)), ex.Number(10)), on=("refund",))
BUDGET = Clause(kind="budget", cost=2.5, span=Span("a.cc2", 4))
CHOICE = Choose(options=(Call(tool="refund", arguments={"is": ex.Nil()}), Pipeline(stages=((Call(tool="a"),),))))
AGENT = AgentPlan(
    name="support",
    revision="1",
    scope="/agents/support",
    capabilities={"refund": Capability(name="refund", requires=ex.Negation(ex.Fact("f")), args={}, feeds_into=())},
    clauses=(LIMIT, BUDGET),
    behaviors={"answer": Behavior(name="answer", steps=(CHOICE,))},
)


def test_a_plan_survives_json_with_its_spans():
    restored = decode(AgentPlan, json.loads(json.dumps(encode(AGENT))))
    assert restored == AGENT
    assert restored.clauses[1].span == Span("a.cc2", 4)


def test_a_digest_ignores_layout_and_clause_order():
    assert digest(replace(AGENT, clauses=(replace(BUDGET, span=None, label="x"), LIMIT))) == digest(AGENT)
    assert digest(ex.Number(10.0)) == digest(ex.Number(10))


def test_a_digest_follows_meaning():
    assert digest(replace(AGENT, clauses=(replace(LIMIT, on=None), BUDGET))) != digest(AGENT)
    assert digest(ex.Number(1)) != digest(ex.TRUE)


def test_a_record_is_stored_under_its_tag_and_not_its_class_name():
    @stored("name_in_the_store")
    @dataclass
    class Renamed:
        size: int

    assert encode(Renamed(1)) == {"is": "name_in_the_store", "size": 1}
    assert decode(Renamed | ex.Nil, {"is": "name_in_the_store", "size": 1}) == Renamed(1)


def test_a_record_needs_a_tag_of_its_own():
    @dataclass
    class Untagged:
        size: int

    with pytest.raises(TypeError, match="not marked with @stored"):
        encode(Untagged(1))
    with pytest.raises(ValueError, match="have the tag clause"):
        stored("clause")(Untagged)
