"""`by:`, `approvals:` and `expires:` as part of the language, and of what a rule means."""

import itertools

import pytest

from cc2.compiler.editing import format_source, hover_text
from cc2.compiler.model import ApprovalTerms, codec
from cc2.compiler.pipeline import AnalysisCache, analyze
from cc2.compiler.semantics import show_clause
from cc2.compiler.source import Source, Span
from cc2.runtime.gate.offline.meaning_diff import compare, compare_programs
from tests.compiler.analysis.revisions import changes
from tests.compiler.analysis.test_floor_guards import port
from tests.runtime.gate.threads import plan_of
from tests.support.programs import program


def text(*options, when="args.amount > 200"):
    rules = "".join(f"    escalate when: {when}, on: :refund{each and ', '}{each}\n" for each in options)
    return f"agent :a do\n  capability :refund, args: [amount: :number]\n  govern do\n{rules}  end\nend\n"


def clause(source):
    return program(source).agents["a"].clauses[0]


def test_the_options_are_read_printed_and_formatted():
    source = text('by: :"risk team", approvals: 2, expires: hours(1) + minutes(30)')
    read = clause(source)
    assert read.terms == ApprovalTerms(by="risk team", approvals=2, expires=5400)
    assert show_clause(read).endswith('by: :"risk team", approvals: 2, expires: minutes(90)')
    assert clause(f"agent :a do\ncapability :refund\ngovern do\n{show_clause(read)}\nend\nend") == read
    assert format_source(Source("a.cc2", source.replace(", approvals: 2", " ,approvals:   2"))) == source


def test_defaults_that_are_written_out_change_no_digest():
    assert codec.digest(clause(text("approvals: 1"))) == codec.digest(clause(text("")))
    assert "terms" not in codec.meaning(clause(text("")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("by: [:finance, :legal]", "names one group"),
        ('by: "finance,legal"', "cannot hold a comma"),
        ("by: finance", "expected a name"),
        ("by: :requester, approvals: 2", "is one person"),
        ("approvals: 0", "whole number from 1 to 100"),
        ("approvals: 1.5", "whole number"),
        ("expires: hours(0)", "above 0"),
        ("expires: days(4_000)", "at most 3,660 days"),
        ("expires: hours(args.amount)", "`expires:`"),
        ('expires: "4h"', "number"),
    ],
)
def test_a_wrong_option_is_one_error_at_its_place(options, message):
    (error,) = (each for each in analyze([Source("a.cc2", text(options))]).diagnostics if each.severity == "error")
    assert message in error.message and error.span.line == 4


def test_hovering_over_an_option_explains_it():
    source, cache = text("by: :finance, approvals: 2"), AnalysisCache()
    checked, line = analyze([Source("a.cc2", source)], cache=cache).program, source.splitlines()[3]
    column = line.index("approvals") + 2
    assert "different people" in hover_text(cache, checked, Span("a.cc2", 4, column, 4, column))


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        ("by: :finance", "", "needed an approval from finance and now does not"),
        (
            "by: :finance, approvals: 3",
            "by: :finance, approvals: 2",
            "needed 3 approvals from finance and now does not",
        ),
        ("expires: hours(4)", "expires: hours(5)", "needed an approval within hours(4) and now does not"),
        ("expires: hours(4)", "", "needed an approval within hours(4) and now does not"),
    ],
)
def test_asking_less_of_people_is_looser(old, new, sentence):
    comparison = compare(plan_of(text(old)), plan_of(text(new)))
    assert (comparison.relation, comparison.looser.sentence) == ("looser", f"refund(amount: 201) {sentence}")
    assert compare(plan_of(text(new)), plan_of(text(old))).relation == "stricter"


def test_terms_count_only_where_their_rule_fires():
    two, one = "approvals: 2", "escalate when: args.amount > 200, on: :refund\n"
    old = text(two, when="args.amount > 500").replace("govern do\n", f"govern do\n{one}")
    comparison = compare(plan_of(old), plan_of(old.replace("500", "600")))
    assert comparison.relation == "looser" and "(amount: 501) needed 2 approvals" in comparison.looser.sentence


def test_a_scopes_terms_are_compared_too():
    scope = 'scope "/" do\ngovern do\nescalate when: true, by: :finance%s\nend\nend\nagent :a do\ncapability :pay\nend'
    diff = compare_programs(program(scope % ", approvals: 2"), program(scope % ""))
    assert diff.of("scope", "/").relation == "looser"


def goes_ahead(rules, people, has_user, hours):
    """The reference: `people` are the sets of groups of those who approve, and "me" marks the run's user."""
    for by, count, limit in rules:
        if by == "requester":
            counted = [each for each in people if "me" in each and has_user]
        else:
            counted = [each for each in people if by is None or (by in each and not ("me" in each and has_user))]
        if len(counted) < count or (limit is not None and hours >= limit):
            return False
    return True


RULE_SETS = [
    [(None, 1, None)],
    [(None, 2, None)],
    [("f", 2, None), (None, 1, 4)],
    [("f", 2, 4), (None, 2, 9)],
    [("f", 1, None), ("g", 1, None)],
    [("requester", 1, None)],
]


@pytest.mark.parametrize(("old", "new"), list(itertools.combinations(RULE_SETS, 2)))
def test_the_relation_is_that_of_the_answers_which_let_a_call_go_ahead(old, new):
    def written(by, count, limit):
        return f"approvals: {count}" + (f", by: :{by}" if by else "") + (f", expires: hours({limit})" if limit else "")

    kinds = [set(), {"f"}, {"g"}, {"f", "g"}]
    crowds = [[one, *other] for one in (*kinds, {"me", "f"}) for other in ([], *([each] for each in kinds))]
    cases = list(itertools.product(crowds, (True, False), (1, 5, 10)))
    was, now = ({n for n, case in enumerate(cases) if goes_ahead(rules, *case)} for rules in (old, new))
    comparison = compare(*(plan_of(text(*(written(*rule) for rule in rules))) for rules in (old, new)))
    assert (bool(comparison.looser), bool(comparison.stricter)) == (bool(now - was), bool(was - now))
    assert not comparison.open


@pytest.mark.parametrize("lost", ["by: :chief", "approvals: 2", "expires: hours(1)", "by: :requester"])
def test_easing_the_terms_before_a_floors_fact_is_a_model_change(lost):
    tight, loose = (port(rules=f"escalate when: true, on: :clear{each}") for each in (f", {lost}", ""))
    assert len(changes(tight, loose)) == 1 and changes(loose, tight) == []


def test_a_test_block_sees_that_the_requester_must_exist(cc2, tmp_path):
    lines = """test "who asks" do
      expect :deny, :a, refund(amount: 900)
      expect :allow, :a, refund(amount: 9)
      thread "t", user: "ana"
      expect :escalate, :a, refund(amount: 900)
      expect :never, :a, args.amount > %s
    end"""
    for limit, code in ((200, 0), (150, 1)):
        (path := tmp_path / "a.cc2").write_text(text("by: :requester") + lines % limit)
        assert cc2("test", path).code == code
