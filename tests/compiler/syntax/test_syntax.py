import unicodedata

import pytest

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics.printing import show
from cc2.compiler.source import Source
from cc2.compiler.syntax.parser import parse
from tests.support.programs import program

CLEAN = """\
fact [:prêt, :livré]
agent :équipe, scope: "/café/équipe" do
  metadata owner: "Zoë", limits: %{low: 1, high: 1000}
  capability :préparer, sets: [:prêt], args: [n: :number]
  capability :noter
  capability :livrer, requires: prêt() and not livré(), sets: [:livré]
end
coalition :c, agents: [:équipe] do
  ensure livré()
  compose préparer(n: 1) & noter() |> livrer()
end
"""

SAVED_AS = {
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR after comments": CLEAN.replace("\n", " # note\r"),
    "tabs": CLEAN.replace(" ", "\t"),
    "non-breaking spaces": CLEAN.replace(" ", "\xa0"),
    "NFD": unicodedata.normalize("NFD", CLEAN),
    "no last newline": CLEAN.rstrip(),
    "a last comment": CLEAN + "# the end",
    "blank lines and comments": "\n\n" + CLEAN.replace("\n", '  \n\n  # "end" [\n'),
    "leading operators": CLEAN.replace(" |>", "\n    # then\n    |>").replace(" &", "\n    &"),
    "trailing operators": CLEAN.replace("|> ", "|>\n").replace("& ", "&\n").replace("and ", "and # why\n"),
    "trailing commas": CLEAN.replace("]", ",]").replace("}", ",\n}").replace("1)", "1,)"),
    "breaks in brackets": CLEAN.replace("[", "[\n").replace("]", "\n]").replace("(", "(\n").replace(", ", ",\n"),
    "semicolons": CLEAN.replace("\n", "; "),
    "lists of one": CLEAN.replace("[:prêt]", ":prêt").replace("[:équipe]", ":équipe"),
    "bracketed statements": CLEAN.replace("capability :noter", "capability(:noter)"),
    "other spellings": CLEAN.replace("low: 1, high: 1000", '"high" => 1_000.0, "low": 1').replace(":noter", ':"noter"'),
}


def condition(text):
    source = f"fact [:a, :b, :c]\nagent :x do\n capability :t\n govern do\n shield {text}\n end\nend"
    return program(source).agents["x"].clauses[0].condition


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_file_means_the_same_however_it_was_saved(variant):
    assert SAVED_AS[variant] != CLEAN
    assert codec.digest(program(SAVED_AS[variant])) == codec.digest(program(CLEAN))


@pytest.mark.parametrize("name", ["準備", "तैयार", "جاهز", "готово", "ready?", "ending", "in_stock", "not_yet", "next"])
def test_names_may_use_any_script_and_begin_like_a_keyword(name):
    checked = program(f"fact :{name}\nagent :a do\n capability :t, requires: {name}()\nend")
    assert checked.agents["a"].capabilities["t"].requires == ex.Fact(name)


def test_precedence():
    a, b, c = map(ex.Fact, "abc")
    small = ex.Compare("<", ex.Field("args", ("n",)), ex.Number(-0.5))
    assert condition("not a() and b() or c() and args.n < -0.5") == ex.Disjunction(
        (ex.Conjunction((ex.Negation(a), b)), ex.Conjunction((c, small)))
    )
    assert condition("not(a() or b())") == ex.Negation(ex.Disjunction((a, b)))
    assert condition("(a()\n and (b() and c()))") == ex.Conjunction((a, b, c))


@pytest.mark.parametrize(
    "text",
    [
        'args."reply-to".end not in ["a\\n\\"b\\"", "c"] or user != tenant',
        "all(args.rows, any(it.cells, it >= 1e-07)) and length(input.text) <= 9",
        'starts_with(result.a, "x") or ends_with(last(:t).result.b, "y") or contains(last(:t).args.c, 1)',
        "calling(:emit_event) or calls(:t) < total(:t, :n) or spent() > 3",
        "belief(:a) > 0.5 and not knows(a() or b()) and confidence_below(0.7)",
        "always(implies(a(), next(until(b(), c())))) and never(c()) and eventually(a())",
        "args.m == %{a: [1, true, nil], b: %{}}",
    ],
)
def test_a_condition_prints_as_it_was_written(text):
    assert show(condition(text)) == text


def test_strings():
    checked = program('agent :a do\n metadata a: "\\u00e9\\u{1F600}\\#{x} # y", b: """\n   one\n    "two"\n   """\nend')
    assert checked.agents["a"].composition.metadata == {"a": ex.Text("é😀#{x} # y"), "b": ex.Text('one\n "two"\n')}


def test_a_hash_in_quotes_begins_no_comment():
    file = parse(Source("a.cc2", '# one\nfact [:a, # two\n :"#b"] # "three"\ntest "# no" do end'))
    assert not file.diagnostics
    assert [file.span(statement).line for statement in file.statements] == [2, 4]
