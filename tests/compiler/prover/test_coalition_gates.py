"""Each gate on a program written for it, with what its author is told."""

from itertools import count

import pytest

from benchmarks.families import FAMILIES, temporal_shields, wide_stages
from benchmarks.services import services
from cc2.compiler.prover.bdd.diagrams import MAX_VARIABLES
from cc2.compiler.prover.limits import ResourceLimit
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.reporting import diagnostics_of, summary
from cc2.compiler.prover.results import ProofLimits
from tests.compiler.prover.brute_force import BruteForce
from tests.support.programs import program

RELEASE = """
fact [:built, :tested, :shipped, :leaked]
fact :plan, initially: true, known_to: [:dev]
agent :dev do
  capability :build, sets: [:built], feeds_into: [:artifact], cost: 2, confidence: 0.95, latency: 40
  DEV
end
agent :ops do
  capability :verify, requires: built(), sets: [:tested], accepts_from: [:artifact],
    cost: 3, confidence: 0.9, latency: 90
  capability :ship, requires: tested(), sets: [:shipped], cost: 1
  OPS
end
environment :ci do
  capability :evict, requires: built() and not tested(), clears: [:built]TIMES
  CI
end
coalition :team, agents: MEMBERS do
  ensure shipped()
  OWNS
  CLAUSES
end
"""
DEFAULTS = {
    "DEV": "",
    "OPS": "",
    "CI": "",
    "TIMES": ", times: 1",
    "MEMBERS": "[:dev, :ops]",
    "OWNS": "owns :dev, &build/1\nowns :ops, [&verify/1, &ship/1]",
    "CLAUSES": "",
}
COMPOSE = "compose build() |> verify() |> ship()"


def release(**parts):
    text = RELEASE
    for key, default in DEFAULTS.items():
        text = text.replace(key, parts.get(key.lower(), default))
    return program(text)


def proof_of(**parts):
    return prove(release(**parts), "team")


def gate(proof, name):
    return next(result for result in proof.gates if result.gate == name)


def tasks(trace):
    return [move.task for move in trace.moves]


def test_a_pipeline_has_its_quantities_and_a_stall_with_its_trace():
    proof = proof_of(clauses=COMPOSE)
    assert (proof.admissible, proof.cost, proof.confidence, proof.latency) == (True, 6, 0.855, 90)
    (warning,) = diagnostics_of(proof)
    assert (warning.severity, warning.code) == ("warning", "obligation_stall")
    assert warning.notes == (
        "start: every fact that matters is false",
        "1. dev does build: built",
        "2. ci (opposition) does evict: not built",
        "then: verify is not enabled, as `requires: built()` is not met",
    )


def test_without_compose_the_strategy_builds_again():
    alone, harassed = proof_of().strategy
    assert tasks(alone) == ["build", "verify", "ship"]
    assert tasks(harassed) == ["build", "evict", "build", "verify", "ship"]


def test_an_endless_setback_is_shown_as_a_loop():
    (error,) = diagnostics_of(proof := proof_of(times=""))
    trace = gate(proof, "ensure").trace
    assert sorted(tasks(trace)[trace.loops_to :]) == ["build", "evict"]
    assert "ci can evict again and again" in error.message
    assert (proof.recruit, error.hint) == ((), "recruiting other agents would not help")


def test_a_setback_may_happen_a_million_times():
    assert proof_of(times=", times: 1_000_000").admissible


def test_a_missing_member_is_named_as_a_recruit():
    (error,) = diagnostics_of(proof_of(members="[:dev]", owns=""))
    assert "no member has a capability that sets shipped()" in error.message
    assert error.hint == "recruit :ops"


def test_a_recruit_whom_the_broadcast_would_stop_is_left_out():
    text = """
    fact :done
    fact :secret, initially: true, known_to: [:lead]
    agent :lead do
    end
    agent :blind do
      capability :finish, requires: not knows(:secret), sets: [:done]
    end
    agent :told do
      capability :finish, requires: knows(:secret), sets: [:done]
    end
    coalition :team, agents: [:lead] do
      ensure done()
      broadcast [:secret]
    end
    """
    assert prove(program(text), "team").recruit == (("told",),)


def test_among_many_candidates_one_set_without_a_spare_member_is_given():
    checked = program(FAMILIES["recruits"](30).text())
    (team,) = prove(checked, "team").recruit
    groups = [int(name.removeprefix("signer")) // 3 for name in team]
    assert sorted(groups) == list(range(10))


def test_the_member_who_lacks_a_fact_is_named():
    reason = gate(proof_of(clauses="common_knowledge [:plan]"), "common_knowledge").reason
    assert reason == "`plan()` is not common knowledge: plan() is not known to ops; add `broadcast [:plan]`"
    assert proof_of(clauses="common_knowledge [:plan]\nbroadcast [:plan]").admissible


@pytest.mark.parametrize(
    ("parts", "told"),
    [
        ({"owns": "owns :dev, [&build/1, &ship/1]"}, "dev claims ship but does not hold that capability"),
        ({"dev": "capability :ship", "clauses": "owns :dev, &ship/1"}, "dev and ops claim ship at the same priority"),
        ({"owns": "owns :ops, [&verify/1, &ship/1]", "clauses": COMPOSE}, "add `owns :dev, &build/1`"),
        ({"owns": "owns :ops, [&verify/1, &ship/1]"}, "not owned: dev's build"),
    ],
)
def test_faults_of_ownership(parts, told):
    proof = proof_of(**parts)
    assert proof.failed == ["owns"]
    assert told in gate(proof, "owns").reason


def test_a_violation_has_the_shortest_trace():
    clauses = f"shield never(leaked())\n{COMPOSE}"
    proof = proof_of(ci="capability :leak, requires: built(), sets: [:leaked]", clauses=clauses)
    assert tasks(gate(proof, "shield").trace) == ["build", "leak"]


def test_a_strategy_meets_a_shield_when_it_can_and_warns_when_it_cannot():
    clauses = "shield eventually(leaked())"
    tidy = proof_of(dev="capability :tell, sets: [:leaked]", clauses=f"{clauses}\nowns :dev, &tell/1")
    assert not tidy.obligations
    assert "tell" in tasks(tidy.strategy[0])
    assert summary(proof_of(clauses=clauses))["obligations"] == ["liveness"]


@pytest.mark.parametrize(
    ("rule", "failed"),
    [
        ("budget calls: 2", []),
        ("budget calls: 1", ["ensure"]),
        ("budget cost: 4", []),
        ("budget cost: 3.99", ["ensure"]),
        ("hard calls(:build) <= 2", []),
        ("hard 2 > calls(:build)", ["ensure"]),
        ("hard spent() < 4", ["ensure"]),
        ("hard knows(:plan)", []),
        ("shield never(built())", ["ensure"]),
    ],
)
def test_a_member_is_bound_by_its_own_rules(rule, failed):
    assert proof_of(dev=f"govern do\n{rule}\nend").failed == failed


def test_a_budget_that_only_an_irrelevant_tool_draws_on():
    ops = "capability :rest, cost: 2\ngovern do\nbudget cost: 9, on: [:rest]\nend"
    dev = "capability :free\ncapability :idle, cost: 3\ngovern do\nbudget cost: 9, on: [:idle, :free]\nend"
    assert proof_of(ops=ops, dev=dev, ci="capability :wait").admissible


def test_a_generous_budget_is_not_counted():
    generous = services("coupled", 24)
    generous.rules = ["budget calls: 1000"]
    assert prove(program(generous.text()), "team", limits=ProofLimits(max_nodes=200_000)).admissible


def test_conditions_on_data_are_assumed_and_listed():
    proof = proof_of(ops="govern do\nhard args.size < 9, on: [:ship]\nescalate when: args.size > 5, on: [:ship]\nend")
    assert proof.admissible
    assert proof.assumptions[-2:] == (
        "ops's ship can meet `hard args.size < 9, on: [:ship]`",
        "a person approves ops's calls that `escalate when: args.size > 5, on: [:ship]` pauses",
    )


def test_the_opposition_is_taken_to_meet_its_conditions_on_data():
    rival = "end\nagent :rival do\ncapability :wipe, clears: [:built]\ngovern do\nhard args.size < 9\nend"
    assert proof_of(ci=rival).failed == ["ensure"]


def test_two_calls_of_one_tool_in_a_stage_are_two_steps():
    assert proof_of(clauses="compose build(arch: 1) & build(arch: 2) |> verify() |> ship()").cost == 8


@pytest.mark.parametrize("family", FAMILIES)
def test_the_benchmark_families_agree_with_brute_force(family):
    checked = program(FAMILIES[family](2).text())
    proof, expected = prove(checked, "team"), BruteForce(checked, "team").verdict()
    assert (proof.failed, proof.recruit) == (expected["failed"], expected["recruit"])
    assert [obligation.kind for obligation in proof.obligations] == expected["obligations"]


@pytest.mark.parametrize(
    ("shape", "failed"), [("independent", []), ("coupled", []), ("sabotaged", ["ensure"]), ("leaky", ["shield"])]
)
def test_many_services_take_few_nodes(shape, failed):
    proof = prove(program(services(shape, 32).text(7)), "team", limits=ProofLimits(max_nodes=300_000))
    assert (proof.admissible, proof.failed) == (not failed, failed)
    assert proof.strategy or gate(proof, failed[0]).trace.moves


def test_a_wide_stage_has_a_trace_of_its_stall():
    (stall,) = prove(program(wide_stages(20).text()), "team").obligations
    assert "spoil" in tasks(stall.trace)
    assert stall.trace.ending.startswith("index10 is not enabled")


@pytest.mark.parametrize(
    ("limits", "told"),
    [
        (ProofLimits(max_nodes=2000), "2,000 nodes; raise it with --max-nodes"),
        (ProofLimits(max_nodes=1), "--max-nodes"),
        (ProofLimits(max_seconds=0), "0 seconds; raise it with --max-seconds"),
    ],
)
def test_past_a_limit_the_coalition_is_refused(limits, told):
    proof = prove(program(temporal_shields(12).text()), "team", limits=limits)
    (error,) = diagnostics_of(proof)
    assert (proof.admissible, summary(proof)["undecided"]) == (False, ["ensure"])
    assert (error.severity, error.code) == ("error", "proof_undecided")
    assert told in error.message


def test_no_node_limit_gives_a_wrong_verdict():
    checked = release(clauses=f"shield eventually(leaked())\n{COMPOSE}")
    whole = prove(checked, "team")
    cut_short = [prove(checked, "team", limits=ProofLimits(max_nodes=nodes)) for nodes in range(0, 400, 5)]
    assert {proof.admissible for proof in cut_short} == {False, True}
    assert all(proof == whole if proof.admissible else not proof.failed for proof in cut_short)


def test_too_many_variables_are_refused_rather_than_overflow_the_stack():
    names = [f"f{index}" for index in range(MAX_VARIABLES + 1)]
    text = f"fact [{', '.join(f':{name}' for name in names)}]\nagent :a do\nend\n"
    text += f"coalition :team, agents: [:a] do\nensure {' or '.join(f'{name}()' for name in names)}\nend"
    assert "the limit is 30,000" in gate(prove(program(text), "team"), "ensure").reason


def test_progress_is_reported_about_once_a_second():
    ticks, heard = count(0, 0.25), []
    resources = ResourceLimit(ProofLimits(), heard.append, clock=lambda: next(ticks))
    resources.activity = "team: judging ensure"
    for _ in range(9):
        resources.check()
    assert heard == ["team: judging ensure (1 s)", "team: judging ensure (2 s)"]


def test_a_node_limit_past_any_memory_does_not_abort_the_process():
    assert prove(program(services("coupled", 2).text()), "team", limits=ProofLimits(max_nodes=10**20)).admissible
