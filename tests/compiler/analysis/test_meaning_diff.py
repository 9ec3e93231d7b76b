import json

import pytest

from cc2.compiler.analysis.satisfiability import satisfiable
from cc2.runtime.gate.offline.meaning_diff import compare, compare_programs
from tests.compiler.analysis.test_floor_holders import TRAIN
from tests.runtime.gate.threads import agent_text, plan_of
from tests.support.programs import program

DESK = "capability :look, may_set: [:found]\ncapability :refund, args: [amount: :number, order: :string], cost: 5"


def desk(govern, declared=DESK, facts="fact :found"):
    return plan_of(agent_text(govern.replace("; ", "\n").replace(" @", ", on: [:refund]"), declared, facts))


@pytest.mark.parametrize(
    ("old", "new", "relation", "sentence"),
    [
        ("hard args.amount < 750 @", "hard args.amount <= 750 @", "looser",
         "refund(amount: 750) was denied and is now allowed"),
        ("hard args.amount <= 750 @", "hard args.amount < 750 @", "stricter",
         "refund(amount: 750) was allowed and is now denied"),
        ("hard args.amount != 9 @", "escalate when: args.amount == 9 @", "looser",
         "refund(amount: 9) was denied and is now sent to a person"),
        ("hard found() @", "hard not found() @", "both", "refund() was denied and is now allowed"),
        ("budget cost: 20", "budget cost: 25", "looser",
         "refund() was denied and is now allowed, given 4 earlier refund calls costing 20"),
        ("hard found()", "hard found(), on: [:look, :refund]", "looser",
         "emit_event() was denied and is now allowed"),
        ("shield eventually(found())", "", "looser", "the end of a run was sent to a person and is now allowed"),
        ("shield always(implies(calling(:refund), next(not calling(:refund)))) @", "", "looser",
         "refund() was denied and is now allowed, after refund()"),
        ("hard args.amount > 0 and args.amount < 9 @", "hard 9 > args.amount @; hard not (args.amount <= 0) @",
         "equivalent", None),
        ("hard args.amount < 9 @; escalate when: args.amount > 20 @", "hard args.amount < 9 @", "equivalent", None),
        ("shield not eventually(found())", "shield never(found())", "equivalent", None),
        ("hard calls(:refund) <= 2 @", "budget calls: 2 @", "equivalent", None),
    ],
)  # fmt: skip
def test_the_relation_and_its_example(old, new, relation, sentence):
    comparison = compare(desk(old), desk(new))
    example = comparison.looser or comparison.stricter
    assert (comparison.relation, example and example.sentence) == (relation, sentence)
    assert comparison.may_be_looser is (relation in ("looser", "both"))
    assert json.loads(json.dumps(comparison.to_json()))["relation"] == relation


def test_a_wider_view_is_looser():
    plan = desk("", f"view tools: :all\n{DESK}")
    comparison = compare(plan, plan, old_tools=["look"], new_tools=["look", "shell"])
    assert (comparison.relation, comparison.looser.sentence) == ("looser", "shell() was denied and is now allowed")
    assert compare(plan, plan, new_tools=["look"]).relation == "stricter"


def test_the_same_rules_over_other_effects_or_starts_differ():
    rule = "hard found() @"
    comparison = compare(desk(rule), desk(rule, DESK.replace("may_set", "sets")))
    assert comparison.relation == "looser"
    assert comparison.looser.sentence == "refund() was denied and is now allowed, after look()"
    assert compare(desk(rule), desk(rule, facts="fact :found, initially: true")).relation == "looser"
    assert compare(desk("budget cost: 20"), desk("budget cost: 20", DESK.replace("5", "6"))).relation == "stricter"


def test_a_behaviors_rules_and_pauses_count():
    def with_behavior(govern, step):
        body = f"govern do\n{govern}\nend\nsequence do\n{step}\nlook()\nend"
        return desk("", f"{DESK}\nbehavior :b, triggers_on: [:e] do\n{body}\nend")

    free = with_behavior("", "")
    assert compare(with_behavior("hard found()", ""), free).looser.sentence.endswith("allowed in behavior b")
    assert compare(free, with_behavior("", "deliberate when: input.n > 5")).relation == "stricter"
    assert compare(free, with_behavior("prefer low_cost()", "")).notes != ()


def test_without_a_proof_or_an_example_nothing_is_claimed():
    names = [f"f{index}" for index in range(12)]
    facts = f"fact [:found, {', '.join(f':{name}' for name in names)}]"
    old, new = (
        desk(f"hard knows({' or '.join(f'{name}()' for name in some)})", facts=facts) for some in (names, names[1:])
    )
    comparison = compare(old, new)
    assert (comparison.relation, comparison.may_be_looser) == ("undecided", True)
    assert "cannot be decided" in comparison.notes[0]


@pytest.mark.parametrize(
    ("written", "edited", "relation"),
    [
        ("implies(deployed(), tests_pass())", "tests_pass() or not deployed()", "equivalent"),
        ("ensure built()", "ensure built()\nshield never(deployed())", "stricter"),
        ("ensure built()", "ensure built() and deployed()", "stricter"),
        ("ensure built()", "ensure built() or deployed()", "looser"),
        ("[:dev, :qa,", "[:dev,", "stricter"),
    ],
)
def test_coalitions_are_compared_member_by_member(written, edited, relation):
    diff = compare_programs(program(TRAIN), program(TRAIN.replace(written, edited)))
    assert diff.of("coalition", "ship").relation == relation


def test_the_example_for_a_dropped_floor_is_the_call_that_breaks_it():
    dropped = program(TRAIN.replace("floor entrench(implies(deployed(), tests_pass()))", ""))
    example = compare_programs(program(TRAIN), dropped).of("coalition", "ship").looser
    assert example.sentence == "release() by ops was denied and is now allowed"


@pytest.mark.parametrize(
    ("rule", "possible"),
    [
        ("args.x > 5 and args.x < 9", True),
        ("args.x > 9 and args.x < 5", False),
        ("found() and not found()", False),
        ("calls(:look) < 0", False),
        ("calling(:look) and calling(:refund)", False),
        ('starts_with(args.x, "a") and args.x == "b"', False),
        ("all(args.x, it > 5) and any(args.x, it < 5)", False),
    ],
)
def test_satisfiable(rule, possible):
    assert satisfiable(desk(f"hard {rule}, on: [:look]").rules[0].clause.condition) is possible


def test_a_pipeline_that_becomes_feasible_may_be_looser():
    steps = "behavior :b, triggers_on: :e do\nsequence do fetch() |> sign() end\nend"
    zero, sound = (
        desk("", f"capability :fetch, feeds_into: :{kind}\ncapability :sign, accepts_from: :letter\n{steps}")
        for kind in ("page", "letter")
    )
    assert compare(zero, sound).may_be_looser
    assert compare(sound, zero).notes == ("`fetch() |> sign()` in behavior b is no longer feasible",)
    assert not compare(sound, zero).may_be_looser
