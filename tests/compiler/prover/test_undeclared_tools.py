"""An opponent may call tools that it does not declare, and its own rules take those calls in."""

import pytest

from cc2.compiler.prover.playbook import Playbook
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.results import Move
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate, IllegalMove
from tests.support.programs import program

NAMED = "view tools: [:warn, :block]"


def contested(rival, scope="", repair=""):
    return program(f"""
        fact [:listed, :blocked]
        {scope}
        agent :seller do
          capability :offer, requires: not blocked(), sets: :listed
          {repair}
        end
        agent :rival, scope: "/review/rival" do
          {rival}
        end
        coalition :team, agents: [:seller] do ensure listed() end
    """)


def rival_under(rules, view=NAMED, options=""):
    return f"{view}; capability :block, sets: :blocked{options}; govern do {rules} end"


@pytest.mark.parametrize(
    ("rival", "moves"),
    [
        (rival_under("hard calls(:warn) == 2, on: :block"), ["warn", "warn", "block"]),
        (rival_under("floor entrench(calls(:warn) > 0), on: :block"), ["warn", "block"]),
        (rival_under("budget calls: 2", options=", requires: calls(:warn) in [1]"), ["warn", "block"]),
        (rival_under("shield until(not calling(:block), calling(:warn))"), ["warn", "block"]),
        (rival_under("shield next(not blocked())"), ["warn", "block"]),
        (rival_under("hard calls(:emit_event) > 0, on: :block", view=""), ["emit_event", "block"]),
        (rival_under("shield until(not calling(:block), not calling(:block))", "view tools: :all"), None),
        (rival_under("hard total(:warn, :level) > 5 and last(:warn).args.level == 1, on: :block"), ["block"]),
    ],
)
def test_calls_of_an_undeclared_tool_unlock_an_opponents_move(rival, moves):
    proof = prove(contested(rival), "team")
    played = [move.task for move in proof.gates[0].trace.moves]
    assert (proof.failed, played[-1]) == (["ensure"], "block")
    assert played == moves or (moves is None and len(played) == 2)


@pytest.mark.parametrize(
    ("view", "admissible"), [("", True), ("view tools: [:block]", True), (NAMED, False), ("view tools: :all", False)]
)
def test_a_scopes_count_is_met_only_by_an_opponent_that_may_call_the_tool(view, admissible):
    scope = """
        scope "/review" do govern do hard calls(:warn) >= 1, on: :block end end
        agent :clerk, scope: "/review/clerk" do capability :warn end
    """
    assert prove(contested(f"{view}\ncapability :block, sets: :blocked", scope), "team").admissible is admissible


def test_undeclared_calls_use_up_the_opponents_budget():
    assert prove(contested(rival_under("hard calls(:warn) >= 2, on: :block; budget calls: 2")), "team").admissible


def test_a_run_takes_the_undeclared_moves_that_its_proof_counted():
    rival = rival_under("hard calls(:warn) >= 1, on: :block", options=", times: 1")
    checked = contested(rival, repair="capability :appeal, clears: :blocked")
    thread, book = CoalitionState(CoalitionGate(checked, "team")), Playbook(checked, "team")
    position = book.start({})
    for refused in ("block", "shout"):
        with pytest.raises(IllegalMove):
            thread.move("rival", refused)
    for move in ("warn", "block"):
        thread.advance(thread.move("rival", move))
        position = book.advance(position, Move(actor="rival", task=move))
    assert book.next_step(position) == ("seller", "appeal")


@pytest.mark.parametrize(
    ("rival", "admissible"),
    [
        ("view tools: [:block]", False),
        ("view tools: [:block, :look]; capability :look; govern do shield never(blocked()) end", False),
        ("view tools: [:block]; govern do hard false, on: :block end", True),
        ("view tools: [:look]", True),
    ],
)
def test_a_tool_in_an_opponents_view_does_what_another_agent_declares(rival, admissible):
    assert prove(contested(rival, repair="capability :block, sets: :blocked"), "team").admissible is admissible


def test_an_observed_move_has_the_effect_that_another_agent_declares():
    tools = "capability :block, sets: :blocked; capability :appeal, clears: :blocked"
    checked = contested("view tools: [:block]; govern do budget calls: 1 end", repair=tools)
    assert prove(checked, "team").admissible
    assert CoalitionState(CoalitionGate(checked, "team")).move("rival", "block").changes == {"blocked": True}


def test_an_opponent_that_may_call_a_members_tool_undeclared_is_listed():
    listed = prove(contested("view tools: :all; capability :look"), "team").particular_assumptions
    assert listed == ["offer is not called by rival, for whom it is open but not declared"]
    assert prove(contested("capability :look"), "team").particular_assumptions == []
