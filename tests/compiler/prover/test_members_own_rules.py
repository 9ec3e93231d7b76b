"""A member's own floors and shields are met by the coalition's run, or listed as assumed."""

import json

import pytest

from cc2 import Harness
from cc2.compiler.prover.prove import prove
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate
from cc2.runtime.gate.evidence import collect_evidence, rejudge
from cc2.runtime.gate.questions import ProposedCall
from tests.support.programs import program

TIDY = "floor entrench(always(implies(packed(), eventually(swept()))))"


def text(packer="", cleaner="", scope="", team="", sweep=""):
    return f"""
        fact [:packed, :swept]
        scope "/store" do govern do {scope} end end
        agent :packer, scope: "/store/packer" do capability :pack, sets: :packed; govern do {packer} end end
        agent :cleaner, scope: "/store/cleaner" do capability :sweep, sets: :swept{sweep}; govern do {cleaner} end end
        coalition :team, agents: [:packer, :cleaner] do
          ensure packed()
          owns :packer, &pack/1
          owns :cleaner, &sweep/1
          {team}
        end
    """


def proof_of(**parts):
    return prove(program(text(**parts)), "team")


@pytest.mark.parametrize(
    "parts",
    [
        {"packer": TIDY},
        {"cleaner": TIDY},
        {"scope": TIDY},
        {"cleaner": "shield eventually(swept())"},
        {"cleaner": "floor entrench(eventually(swept())), on: :sweep"},
        {"cleaner": "floor entrench(implies(packed(), swept()))"},
    ],
    ids=str,
)
async def test_the_strategy_meets_a_members_own_rule(parts, tmp_path):
    done = []

    def pack():
        done.append("pack")

    def sweep():
        done.append("sweep")

    assert proof_of(**parts).particular_assumptions == []
    (tmp_path / "store.cc2").write_text(text(**parts))
    async with Harness() as harness:
        harness.install_tools(pack, sweep)
        await harness.publish(tmp_path / "store.cc2")
        assert not (await harness.agents.invoke("team", {})).interrupted
    assert done == ["sweep", "pack"]


def test_a_rule_that_no_strategy_meets_is_listed_and_the_others_are_still_met():
    proof = proof_of(packer="floor entrench(eventually(swept()))", cleaner="floor entrench(never(packed()))")
    assert proof.admissible
    assert [move.task for move in proof.strategy[0].moves] == ["sweep", "pack"]
    assert proof.particular_assumptions == [
        "cleaner's own `floor entrench(never(packed()))` is neither broken nor left unmet"
    ]


@pytest.mark.parametrize(("pipeline", "listed"), [("pack() |> sweep()", False), ("pack()", True)])
def test_a_rule_is_listed_if_a_play_of_the_pipeline_leaves_it_unmet(pipeline, listed):
    proof = proof_of(packer=TIDY, team=f"compose {pipeline}")
    assert proof.admissible and bool(proof.particular_assumptions) is listed


def test_a_rule_on_data_is_listed_even_if_the_strategy_makes_the_call():
    proof = proof_of(cleaner="floor entrench(eventually(args.rooms > 2)), on: :sweep")
    assert proof.particular_assumptions[-1].startswith("cleaner's own `floor entrench(eventually(args.rooms > 2))")


@pytest.mark.parametrize(
    ("scope", "failed"),
    [
        ("floor entrench(spent() <= 4)", ["compose"]),
        ("hard spent() <= 4", ["compose"]),
        ("budget cost: 4", []),
        ("hard calls(:sweep) == 0, on: :pack", ["compose"]),
        ("hard calls(:sweep) == 1, on: :pack", []),
        ("shield always(implies(calling(:sweep), always(not calling(:pack))))", ["compose"]),
        ("floor entrench(calls(:sweep) == 0), on: :pack", ["compose"]),
        ("floor entrench(always(implies(calling(:sweep), not next(calling(:pack)))))", ["compose"]),
        ("floor entrench(until(not calling(:pack), calling(:sweep)))", []),
    ],
)
def test_a_floor_or_a_scopes_rule_takes_in_the_calls_of_every_member(scope, failed):
    source = text(scope=scope, sweep=", cost: 3", team="compose sweep() |> pack()")
    assert prove(program(source.replace("sets: :packed", "sets: :packed, cost: 2")), "team").failed == failed


NOT_AFTER_SWEEP = "shield always(implies(calling(:sweep), always(not calling(:pack))))"


@pytest.mark.parametrize(
    ("scope", "packer", "outcome"),
    [
        ("hard calls(:sweep) == 0, on: :pack", "", "deny"),
        ("escalate when: calls(:sweep) > 0, on: :pack", "", "escalate"),
        (NOT_AFTER_SWEEP, "", "deny"),
        ("shield at_start(calling(:sweep))", "", "allow"),
        ("budget calls: 1", "", "allow"),
        ("", "hard spent() == 0", "allow"),
        ("shield at_start(spent() > 0)", "shield at_start(spent() > 0)", "deny"),
    ],
)
def test_the_gate_holds_a_scopes_rule_across_the_members(scope, packer, outcome):
    team = CoalitionGate(program(text(scope=scope, packer=packer, sweep=", cost: 3")), "team")
    sweep = team.gate("cleaner").started("first", ProposedCall("sweep"))
    thread = CoalitionState(team, [sweep, team.gate("cleaner").returned(sweep, None)])
    gate, state, pack = team.gate("packer"), thread.of("packer"), ProposedCall("pack")
    assert gate.judge(state, pack).outcome == rejudge(gate, collect_evidence(gate, state, pack)).outcome == outcome


def test_check_prints_each_assumption_that_comes_from_the_program(cc2, tmp_path):
    rules = "hard args.kilos < 9; escalate when: args.kilos > 5"
    source = text(packer=rules, cleaner="floor entrench(never(packed()))")
    source = source.replace("sets: :packed", "sets: :packed, may_set: :swept, may_clear: :swept")
    (tmp_path / "store.cc2").write_text(source.replace(":cleaner] do", ":cleaner], against: [] do"))
    particular = [
        "packer's pack can meet `hard args.kilos < 9`",
        "packer's pack reports swept on every call",
        "a person approves packer's calls that `escalate when: args.kilos > 5` pauses",
        "cleaner's own `floor entrench(never(packed()))` is neither broken nor left unmet",
        "nobody but the members changes a fact that the proof reads, as `against:` says",
    ]
    printed = cc2("check", tmp_path).out.splitlines()
    assert [line.removeprefix("  assumes that ") for line in printed if "assumes" in line] == particular
    assert json.loads(cc2("check", tmp_path, "--json").out)["coalitions"]["team"]["assumptions"][4:] == particular
