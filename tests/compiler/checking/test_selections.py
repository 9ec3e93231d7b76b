"""A selection that could never be judged is an error with a fix."""

import pytest

from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source

ACROSS = "within: hours(1), across: :threads"


def problems(body, rest=""):
    tools = "capability :pay, args: [id: :string, n: :number, pin: :secret]\ncapability :look, args: [id: :string]"
    found = analyze([Source("a.cc2", f"agent :a do\n{tools}\n{body}\nend\n{rest}")]).diagnostics
    return [f"{each.message}: {each.hint}" for each in found if each.severity == "error"]


def in_clause(condition):
    return problems(f"govern do shield {condition}, on: :pay end")


@pytest.mark.parametrize(
    ("condition", "told"),
    [
        ("called(:pay, across: :threads)", "needs a window: add one"),
        ("called(:pay, within: 5, across: :users)", "threads"),
        ("called(:pay, wher: true)", "did you mean `where:`"),
        ("called(:pay, signed: true)", "no option `signed:`"),
        ("called([])", "selects no call"),
        ("called()", "not how `called` is written"),
        ("called([:pay, :lok])", "did you mean `look`"),
        ('called(:pay, within: "1h")', "expected a number"),
        ("called(:pay, within: -1)", "not negative"),
        ("called(:pay, within: it.at)", "there is none here"),
        ("called(:pay, within: days(401), across: :threads)", "more than 400 days"),
        ("called(:pay, where: it.n > 1)", "write `.args.n` or `.result.n`"),
        ("called(:pay, where: it.reslt.ok)", "did you mean `result`"),
        ("called(:pay, where: it.user.role == 1)", "has no field `role`"),
        ("called(:look, where: it.args.n > 1)", "`look` has no argument `n`"),
        ("called(:any, where: it.args.idd == args.id)", "did you mean `id`"),
        ("called(:pay, where: it.args.id == args.n)", "expected a string"),
        ("called(:pay, where: it.args.n)", "expected a condition"),
        ("called(:pay, where: it.args.pin == args.id)", "is a secret"),
        ("called(:pay, where: always(it.args.n > 1))", "speaks of time"),
        ("calls(:pay, where: it.result.ok) < 3", "cannot read `it.result`"),
        ("total(:pay, :n, where: mentions(it, args.id)) < 3", "cannot read `it.result`"),
        ("total(:pay, :id, within: 5) < 3", "`id` is a string"),
        ("last(:pay, within: 5).status == 1", "no field `status`"),
        ("first(:pay).tool == 1", "expected a string"),
        ("any(c <- history(:pay), c.n > 1)", "no field `n`"),
        ("history(:pay)", "expected a condition"),
        ("mentions(args.n, args.id)", "is a number"),
        (f"eventually(called(:pay, {ACROSS}))", "a clause of its own"),
    ],
)
def test_a_fault_is_one_error_with_its_fix(condition, told):
    (problem,) = in_clause(condition)
    assert told in problem


@pytest.mark.parametrize(
    "condition",
    [
        f"never(called(:pay, {ACROSS}))",
        "eventually(called(:pay, within: 5))",
        'called([:pay, :look], where: it.tool == "pay" and it.args.n > 1)',
        "called(:pay, within: days(1000))",
        "any(c <- history(:pay), any(c.result.items, it.n > 1))",
    ],
)
def test_a_sound_selection_compiles(condition):
    assert in_clause(condition) == []


def test_a_step_cannot_pass_on_a_value_from_another_thread():
    steps = f"deliberate when: called(:pay, {ACROSS})\nlook(id: last(:pay, {ACROSS}).args.id)"
    (problem,) = problems(f"behavior :b, triggers_on: [:go] do sequence do\n{steps}\nend end")
    assert "reads other threads, so it cannot stand in a step" in problem


@pytest.mark.parametrize("clause", ["ensure {}", "ensure true\nshield {}", "ensure true\nfloor entrench({})"])
def test_a_coalition_speaks_of_no_selection(clause):
    (problem,) = problems("", f"coalition :c, agents: [:a] do {clause.format('called(:pay)')} end")
    assert "reads a run's data" in problem


def test_a_programs_own_names_win():
    declared = "fact :said\nfact :first\nrule called(x), x > 1\nrule history(), said()"
    assert problems("govern do hard history() and first() and called(args.n), on: :pay end", declared) == []
