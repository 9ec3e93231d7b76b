"""Coalitions whose members cannot see every fact: verdicts, what a failure says, and limits."""

import pytest

from benchmarks.hidden import faulty_services
from cc2.compiler.editing import format_source, hover_text
from cc2.compiler.lint.warnings import find_warnings
from cc2.compiler.pipeline import AnalysisCache, analyze
from cc2.compiler.prover.context import ProofContext
from cc2.compiler.prover.limits import DEFAULT_LIMITS, ResourceLimit
from cc2.compiler.prover.prove import prove
from cc2.compiler.prover.reporting import summary, trace_lines
from cc2.compiler.prover.results import ProofLimits
from cc2.compiler.source import Source, Span
from tests.manual.pages import listings
from tests.support.programs import program

PEEK = "capability :peek, reveals: [:heads]"


def guessing(player="", dealer="", team=""):
    return program(f"""
    fact [:won, :told]
    fact :heads, initially: :unknown, known_to: [:dealer]
    agent :dealer do
      {dealer}
    end
    agent :player do
      capability :call_heads, requires: heads(), sets: [:won]
      capability :call_tails, requires: not heads(), sets: [:won]
      {player}
    end
    coalition :team, agents: [:player] do
      ensure won()
      {team}
    end
    """)


def failure(checked):
    (failed,) = (gate for gate in prove(checked, "team").gates if gate.status == "failed")
    return failed


def test_a_guess_at_a_hidden_coin_names_the_fact_and_who_knows_it():
    proof = prove(guessing(), "team")
    assert proof.gates[0].reason == (
        "the members cannot know heads(), so they cannot ensure `won()`; "
        "give a step `reveals: [:heads]`, or recruit :dealer, who knows it"
    )
    assert proof.recruit == (("dealer",),)
    assert trace_lines(proof.gates[0].trace)[0].endswith("; the members do not know heads")
    assert summary(proof)["gates"][0]["trace"]["possible"] == [[{"heads": False}, {"heads": True}]]


def test_a_probe_lets_the_strategy_branch_and_is_assumed_to_report():
    proof = prove(guessing(PEEK), "team")
    assert [(move.task, move.revealed) for move in proof.strategy[0].moves] == [
        ("peek", {"heads": False}),
        ("call_tails", {}),
    ]
    assert "player's peek reports heads on every call" in proof.assumptions
    assert "the coalition sees every fact" not in proof.assumptions


def test_a_silent_move_undoes_a_probe_and_a_seen_one_does_not():
    flip = "capability :flip, may_set: [:heads], times: 1"
    assert "dealer's flip can change heads() unseen after peek reveals it" in failure(guessing(PEEK, flip)).reason
    assert prove(guessing(PEEK, f"{flip}, sets: [:told]"), "team").admissible


def test_a_probe_does_not_make_knows_true():
    rule = "govern do\nhard knows(heads()) or knows(not heads()), on: [:call_heads, :call_tails]\nend"
    assert not failure(guessing(f"{PEEK}\n{rule}")).reason.startswith("the members cannot know")


def test_a_broadcast_of_what_no_member_knows_fails():
    failed = failure(guessing(PEEK, team="broadcast [:heads]"))
    assert (failed.gate, failed.reason) == (
        "common_knowledge",
        "the members cannot know heads(), so none of them can broadcast it; recruit :dealer, who knows it",
    )


def test_a_budget_that_the_probe_does_not_fit_in_is_the_cause():
    assert "budget" in failure(guessing(PEEK, team="budget calls: 1")).reason


def test_the_trace_shows_the_silent_move_and_the_clause_of_the_fact_to_blame():
    failed = failure(program(faulty_services("unprobed", 3).text()))
    assert failed.reason.startswith("the members cannot know faulty2(), so ")
    assert failed.trace.ending == "`floor entrench(never(released2() and faulty2()))` is violated"
    armed = program("""
    fact :done
    fact :armed, known_to: []
    agent :crew do
      capability :finish, sets: [:done]
    end
    environment :world do
      capability :arm, sets: [:armed]
    end
    coalition :team, agents: [:crew] do
      ensure done()
      shield never(armed())
    end
    """)
    assert trace_lines(failure(armed).trace)[1] == "1. world (opposition, unseen) does arm: armed"


@pytest.mark.parametrize("shape", ["dormant", "relapsing", "governed"])
def test_independent_unknowns_stay_in_groups_of_their_own(shape):
    context = ProofContext(program(faulty_services(shape, 12).text()), "team", ResourceLimit(DEFAULT_LIMITS))
    assert context.wins(context.keeping_all)
    assert sorted(len(group.local.facts) for group in context.arena.groups) == [1] * 12


def test_one_step_may_reveal_many_faults_and_one_move_may_cause_them():
    draft = faulty_services("unprobed", 16)
    faults = ", ".join(f":faulty{index}" for index in range(16))
    draft.members["qa"]["scan"] = f"sets: [:scanned], reveals: [{faults}]"
    draft.world["storm"] = f"requires: not scanned(), may_set: [{faults}]"
    draft.facts.append("scanned")
    assert prove(program(draft.text()), "team", limits=ProofLimits(max_nodes=500_000)).admissible


def test_unknowns_that_one_move_ties_together_are_undecided_past_the_limit():
    draft = faulty_services("dormant", 24)
    draft.world["storm"] = f"may_set: [{', '.join(f':faulty{index}' for index in range(24))}], times: 1"
    proof = prove(program(draft.text()), "team")
    assert (proof.admissible, proof.failed, proof.gates[0].status) == (False, [], "undecided")
    assert "--max-nodes" in proof.gates[0].reason


@pytest.mark.parametrize(
    ("checked", "why"),
    [
        (guessing("capability :look, reveals: [:won]"), "is not hidden: everyone knows it"),
        (guessing(PEEK), None),
        (guessing(dealer=PEEK), None),
        (
            program("fact :f, known_to: [:a]\nenvironment :w do\ncapability :x, reveals: [:f]\nend\nagent :a do\nend"),
            "only a member's step can show",
        ),
        (
            program(
                "fact :f, known_to: [:a]\nagent :a do\ncapability :x, sets: :f, reveals: :f\nend\n"
                "coalition :c, agents: [:a] do\nensure f()\nend"
            ),
            "is not hidden: a member of :c knows it, and members pool what they know",
        ),
    ],
)
def test_revealing_what_is_not_hidden_gets_a_warning(checked, why):
    found = [one.message.partition(", which ")[2] for one in find_warnings(checked) if one.code == "reveals_nothing"]
    assert found == ([why] if why else [])


def test_the_formatter_keeps_reveals():
    text = "fact :f, known_to: []\n\nagent :a do\n  capability :look, reveals: [:f]\nend\n"
    assert format_source(Source("a.cc2", text.replace("reveals: ", "reveals:   "))) == text


def test_the_documented_example_passes_and_fails_as_its_page_says():
    (text,), (reason,) = listings("hidden-facts.md", "elixir"), listings("hidden-facts.md", "text")
    assert prove(program(text), "release").admissible
    assert prove(program(text.replace(", reveals: [:faulty]", "")), "release").gates[0].reason == reason.strip()


def test_hover_says_what_reveals_does():
    cache, text = AnalysisCache(), "fact :f, known_to: []\nagent :a do\n  capability :look, reveals: [:f]\nend\n"
    checked = analyze([Source("a.cc2", text)], cache=cache).program
    assert "shows a coalition's members these hidden facts" in hover_text(cache, checked, Span("a.cc2", 3, 23))


def calling(rule, more="", team=""):
    return program(f"""
    fact :won
    fact :heads, initially: :unknown, known_to: []
    agent :player do
      capability :call, sets: [:won]
      {more}
      govern do
        {rule}
      end
    end
    coalition :team, agents: [:player] do
      ensure won()
      {team}
    end
    """)


@pytest.mark.parametrize(
    "rule",
    [
        "hard implies(calling(:call), args.heads == heads())",
        'hard args.side == if(heads(), do: "heads", else: "tails"), on: :call',
        "hard (heads() and args.bet > 1) or (not heads() and args.bet <= 1), on: :call",
        'hard implies(heads(), args.side == "h"), on: :call\nshield implies(not heads(), args.side == "t"), on: :call',
    ],
)
def test_a_guess_made_with_arguments_needs_a_probe_too(rule):
    assert failure(calling(rule)).reason.startswith("the members cannot know heads()")
    assert prove(calling(rule, PEEK), "team").admissible


@pytest.mark.parametrize("test", ["not default(heads(), false)", "belief(:heads) * 2 < 1", "[heads()] == [false]"])
def test_a_function_of_a_hidden_fact_is_not_assumed_to_come_out_well(test):
    rule = f"hard {test}, on: :call"
    assert not prove(calling(rule, PEEK), "team").admissible
    assert prove(calling(rule, "capability :turn, clears: [:heads]"), "team").admissible


@pytest.mark.parametrize("test", ["args.bet <= if(heads(), do: 1, else: 5)", "implies(heads(), args.bet < 2)"])
def test_arguments_that_suit_every_possible_state_need_no_probe(test):
    assert prove(calling(f"hard {test}"), "team").admissible


def test_a_small_budget_does_not_keep_a_hidden_fact_from_being_named():
    assert failure(guessing(team="budget calls: 0")).reason.startswith("the members cannot know heads()")


def test_a_step_with_only_hidden_outcomes_may_never_succeed():
    reason = failure(calling("hard not heads(), on: :call", f"{PEEK}\ncapability :shake, may_clear: [:heads]")).reason
    assert "player's shake may never succeed" in reason and "fair" not in reason
