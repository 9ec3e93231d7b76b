"""A proof lists each condition on values, time and history as an assumption, unless it can settle it."""

import pytest

from cc2.compiler.prover.prove import prove
from tests.support.programs import program

DATA = [
    "args.n * 2 - 1 <= 9",
    "calls(:send) + 1 <= 1",
    "calls(:send, within: hours(1)) <= 0",
    "total(:send, :n, where: it.args.k == args.k, within: days(1), across: :threads) <= 9",
    "called(:send)",
    'hour(now(), "UTC") < 9',
    "mentions(said(), args.k)",
]


def proof(own="", opponent="", compose="", options=""):
    text = f"""
        fact [:sent, :blocked]
        agent :a do
          capability :send, sets: :sent, requires: not blocked(){options}
          {own and f"govern do hard {own}, on: :send end"}
        end
        {opponent and f"agent :b do capability :send; capability :block, sets: :blocked, requires: {opponent} end"}
        coalition :team, agents: [:a] do
          ensure sent()
          {compose}
        end
    """
    return prove(program(text), "team")


@pytest.mark.parametrize("condition", DATA)
def test_a_members_condition_is_assumed_and_an_opponents_is_not_relied_on(condition):
    found = proof(own=condition)

    assert found.admissible and any(condition in each for each in found.assumptions)
    assert not proof(opponent=condition).admissible


@pytest.mark.parametrize(
    ("condition", "admissible"),
    [
        ("args.n * 2 <= 10", True),
        ("args.n * 2 < 10", False),
        ("if(blocked(), do: sent(), else: not sent())", True),
        ("default(last(:send).args.n, 0) == 0", False),
        ("not present(args.key)", False),
    ],
)
def test_what_a_pipeline_writes_is_settled_and_what_is_withheld_is_not_taken_for_absent(condition, admissible):
    found = proof(own=condition, compose='compose send(n: 5, key: "k")', options=", args: [n: :number, key: :secret]")

    assert found.admissible is admissible
    assert not admissible or not any("`hard" in each for each in found.assumptions)
