import pytest

from cc2.compiler.prover.game.explicit import IllegalMove
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate, plan_for
from cc2.runtime.gate.evidence import collect_evidence, rejudge
from cc2.runtime.gate.questions import ProposedCall
from tests.runtime.gate.threads import Thread
from tests.support.programs import program

TEAM = program("""
fact [:built, :shipped, :leaked]
fact :plan, initially: true, known_to: [:dev]
agent :dev do
  capability :build, sets: [:built], cost: 2
  capability :leak, may_set: [:leaked]
end
agent :ops do
  capability :ship, requires: knows(:plan), sets: [:shipped], cost: 2
  capability :push, sets: [:shipped]
  govern do
    budget calls: 1
  end
end
environment :ci do
  capability :evict, requires: built(), clears: [:built], times: 1
end
coalition :team, agents: [:dev, :ops] do
  ensure shipped()
  broadcast [:plan]
  shield never(leaked())
  floor entrench(implies(shipped(), built()))
  floor entrench(eventually(built()))
  budget cost: 5
  compose build() |> ship()
end
""")


@pytest.fixture
def team():
    return CoalitionGate(TEAM, "team")


def step(team, run, member, tool):
    gate, call = team.gate(member), ProposedCall(tool)
    verdict = gate.judge(run.of(member), call)
    assert rejudge(plan_for(TEAM, member, coalition="team"), collect_evidence(gate, run.of(member), call)) == verdict
    if verdict.outcome == "allow":
        run.advance(started := gate.started(str(run.overall.position), call))
        run.advance(gate.returned(started, None))
    return [finding.gate for finding in verdict.deciding]


def test_members_share_facts_and_count_their_own_calls(team):
    run = CoalitionState(team)
    assert step(team, run, "ops", "ship") == ["requires", "floor"]
    assert run.finish()[1].outcome == "deny"
    run.advance(team.broadcast())
    assert step(team, run, "dev", "leak") == ["shield"]
    assert step(team, run, "dev", "build") == step(team, run, "ops", "ship") == []
    assert run.finish()[1].outcome == "allow"


def test_the_coalitions_budget_counts_every_member(team):
    run = CoalitionState(team, [team.broadcast()])
    assert step(team, run, "dev", "build") == step(team, run, "dev", "build") == []
    assert step(team, run, "ops", "ship") == ["budget"]


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ("floor entrench(calls(:pay) <= 1)", "deny"),
        ("floor entrench(total(:pay, :x) <= 100)", "deny"),
        ("floor entrench(spent() <= 3)", "deny"),
        ("floor entrench(always(implies(calling(:pay), not next(calling(:pay)))))", "deny"),
        ("hard total(:pay, :x) <= 100", "deny"),
        ("budget calls: 1", "allow"),
    ],
)
@pytest.mark.parametrize("effect", ["", ", may_set: :paid"])
def test_a_floor_or_a_scopes_rule_counts_the_calls_of_every_member(rule, outcome, effect):
    pair = program(f"""
    fact :paid
    scope "/agents" do capability :pay, cost: 2{effect}; govern do {rule} end end
    agent :a
    agent :b
    coalition :pair, agents: [:a, :b] do ensure paid() end
    """)
    gates, call = CoalitionGate(pair, "pair"), ProposedCall("pay", {"x": 60})
    run = CoalitionState(gates)
    assert gates.gate("b").judge(run.of("b"), call).outcome == "allow"
    run.advance(started := gates.gate("a").started("first", call))
    run.advance(gates.gate("a").returned(started, None))
    assert gates.gate("b").judge(run.of("b"), call).outcome == outcome
    assert rejudge(gates.gate("b"), collect_evidence(gates.gate("b"), run.of("b"), call)).outcome == outcome


def test_the_opposition_moves_only_as_declared(team):
    run = CoalitionState(team)
    for actor, move in (("ci", "evict"), ("ci", "explode"), ("dev", "build"), ("nobody", "evict")):
        with pytest.raises(IllegalMove):
            run.move(actor, move)
    step(team, run, "dev", "build")
    run.advance(run.move("ci", "evict"))
    assert run.overall.facts["built"] is False
    step(team, run, "dev", "build")
    with pytest.raises(IllegalMove, match="times: 1"):
        run.move("ci", "evict")


def test_an_observed_move_reports_only_as_it_is_declared_to():
    world = """
    fact [:done, :wet], initially: true
    agent :a
    environment :sky do capability :rain, may_set: :wet; capability :turn, may_set: :wet, may_clear: :wet end
    coalition :c, agents: [:a] do ensure done() end
    """
    run = CoalitionState(CoalitionGate(program(world), "c"))
    assert [run.move("sky", move).changes for move in ("rain", "turn")] == [{}, {"wet": None}]
    with pytest.raises(IllegalMove, match="only in may_set"):
        run.move("sky", "rain", {"wet": False})


def test_an_opposing_agent_is_held_to_its_budget():
    rival = "agent :rival do\ncapability :poke, cost: 2\ngovern do\nbudget cost: 3\nend\nend"
    solo = "fact :done\nagent :a do\nend\ncoalition :c, agents: [:a] do\nensure done()\nend\n"
    run = CoalitionState(CoalitionGate(program(solo + rival), "c"))
    run.advance(run.move("rival", "poke"))
    with pytest.raises(IllegalMove, match="budget"):
        run.move("rival", "poke")


def test_alone_a_member_is_held_back_by_the_floors_but_need_not_meet_them():
    ops = Thread(plan_for(TEAM, "ops"))
    assert [(finding.gate, finding.holder) for finding in ops.ask("push").deciding] == [("floor", "team")]
    assert ops.finish().outcome == Thread(plan_for(TEAM, "dev")).ask("leak").outcome == "allow"
