import pytest

from cc2.compiler import limits
from cc2.compiler.model import codec
from cc2.compiler.model.plans import Program
from cc2.compiler.pipeline import analyze
from cc2.compiler.semantics.printing import show
from cc2.compiler.source import Source
from tests.support.programs import program


def rules(count, body):
    return "fact :r0\n" + "".join(f"rule :r{n + 1}, {body.format(f'r{n}()')}\n" for n in range(count))


def shield(text):
    return f"agent :a do govern do shield {text} end end\n"


PAST_A_LIMIT = {
    "file size": "#" * (limits.MAX_FILE_BYTES + 1),
    "brackets": "rule :r, " + "(" * 1_000_000,
    "lists": "fact " + "[" * 100_000,
    "negations": "rule :r, " + "not " * 100_000 + "true",
    "blocks": "govern do\n" * 100_000,
    "nested rules": rules(200, "not {}"),
    "doubling rules": rules(60, "{0} and {0}"),
    "many uses of a large rule": rules(15, "{0} and {0}") + "".join(f"rule :u{n}, r15()\n" for n in range(40)),
    "doubling pipelines": "agent :a do capability :p0 end\n"
    + "".join(f"pipeline :p{n + 1}, p{n}() |> p{n}()\n" for n in range(60)),
    "digits": "rule :r, args.n < " + "9" * 100_000,
    "a large number": "rule :r, args.n < 1e31",
    "a number that would round to zero": "rule :r, args.n < 1e-999",
    "a name": "fact :" + "a" * 100_000,
    "a scope path": 'scope "' + "/a" * 65 + '"',
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_past_a_limit_there_is_one_error(kind):
    assert [found.code for found in analyze([Source("a.cc2", PAST_A_LIMIT[kind])]).diagnostics] == ["limit"]


def test_a_programs_files_count_together():
    text = "#" * limits.MAX_FILE_BYTES
    (found,) = analyze([Source(f"{n}.cc2", text) for n in range(6)]).diagnostics
    assert (found.code, found.span.file) == ("limit", "4.cc2")


def test_times():
    text = "agent :a do capability :t, times: {} end"
    assert analyze([Source("a.cc2", text.format(limits.MAX_TIMES))]).ok
    assert not analyze([Source("a.cc2", text.format(limits.MAX_TIMES + 1))]).ok


def test_a_long_conjunction_and_a_long_chain_of_rules_stay_flat():
    text = rules(1_100, "{} and r0()") + shield(" and ".join(["r1100()", *["r0()"] * 5_000]))
    assert len(program(text).agents["a"].clauses[0].condition.operands) == 6_101


def test_the_deepest_condition_can_be_printed_stored_and_read_back():
    checked = program(rules(limits.MAX_NESTING - 1, "implies(r0(), {})") + shield(f"r{limits.MAX_NESTING - 1}()"))
    assert show(checked.agents["a"].clauses[0].condition).count("implies") == limits.MAX_NESTING - 1
    assert codec.decode(Program, codec.encode(checked)) == checked


def test_a_flood_of_errors_is_cut_short_and_still_fails():
    warnings = "".join(f"rule :w{n}, args.n == nil\n" for n in range(limits.MAX_DIAGNOSTICS + 4))
    compilation = analyze([Source("a.cc2", warnings + "rule :r, gone()")])
    assert len(compilation.diagnostics) == limits.MAX_DIAGNOSTICS
    assert compilation.diagnostics[0].code == "unknown_name"
    assert compilation.diagnostics[-1].notes == ("5 more are not shown",)


@pytest.mark.parametrize(
    ("opening", "line"),
    [("", "hard true\n"), ('agent :a, revision: "1" do\n', "7\n"), ("agent(:a) do\ngovern do\n", "fact :f\n")],
)
def test_a_file_of_misplaced_statements_is_not_read_to_its_end(opening, line):
    compilation = analyze([Source("a.cc2", opening + line * (limits.MAX_MISPLACED + 2) + "agent ???")])
    [stop] = [found for found in compilation.diagnostics if found.code in ("limit", "syntax")]
    assert "statements that cannot stand" in stop.message and stop.span.line == opening.count("\n") + 1


def test_many_steps_are_not_misplaced():
    steps = "t()\n" * (limits.MAX_MISPLACED + 2)
    assert analyze(
        [Source("a.cc2", f"agent :a do\ncapability :t\nbehavior :b do\nsequence do\n{steps}end\nend\nend")]
    ).ok
