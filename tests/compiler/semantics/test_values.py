"""How values are written and combined: precedence, variables, rules with parameters, and results that are JSON text."""

import json
import random
from fractions import Fraction

import pytest

from cc2.compiler.checking import expressions
from cc2.compiler.editing.formatting import format_source
from cc2.compiler.model import Clause, codec
from cc2.compiler.pipeline import AnalysisCache, analyze
from cc2.compiler.semantics import Frame, reader, show
from cc2.compiler.source import Source
from tests.runtime.gate.threads import agent_text, plan_of, thread


def node(text, rules=""):
    return plan_of(agent_text(f"hard {text}", facts=rules)).rules[0].clause.condition


def truth(desk, **arguments):
    found = desk.ask("pay", **arguments).findings
    return {"false": False, "unknown": None}[found[0].status] if found else True


def codes(text):
    return [found.code for found in analyze([Source("a.cc2", text)]).diagnostics]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("args.a -1 > 0", "(args.a - 1) > 0"),
        ("args.a-args.b > 0", "(args.a - args.b) > 0"),
        ("args.a\n  # less\n  -1 > 0", "(args.a - 1) > 0"),
        ("args.a +\n args.b\n * 2 > 0", "(args.a + (args.b * 2)) > 0"),
        ("-args.a[0].b * 2 > 0", "((-((args.a[0]).b)) * 2) > 0"),
        ("args.a <-1", "args.a < (-1)"),
        ("args.a <-args.b", "args.a < (-args.b)"),
        ("all(args.a, it <-1)", "all(x <- args.a, x < (-1))"),
        ("all(x<-args.a, true and x <-args.b)", "all(args.a, true and it < (-args.b))"),
        ("all(x <-\n args.a, present(x <-args.b))", "all(args.a, present(it < (-args.b)))"),
        ("[1][0] in args.a ++ [2]", "(([1])[0]) in (args.a ++ ([2]))"),
        ("1 in[1]", "1 in ([1])"),
        ("not args.a[0]", "not (args.a[0])"),
        ('args["a"]["b c"].d', 'args.a."b c".d'),
        ("all(x <- args.a, y <- x, y)", "all(x <- args.a, all(y <- x, y))"),
    ],
)
def test_how_text_is_read(written, meant):
    assert node(written) == node(meant)
    formatted = format_source(Source("a.cc2", agent_text(f"hard {written}")))
    assert plan_of(formatted).rules[0].clause.condition == node(meant)


def test_the_formatter_spaces_operators_and_not_signs_or_indexes():
    written = "rule f( a,b ),a [ 0 ]*- b -1+sum(for(x<-a++[ -1 ],x<- - -b,do: x))\nfact[:a]\nhard - f(1,2)<-1\n"
    assert format_source(Source("a.cc2", written)).splitlines() == [
        "rule f(a, b), a[0] * -b - 1 + sum(for(x <- a ++ [-1], x <- - -b, do: x))",
        "fact [:a]",
        "hard -f(1, 2) < -1",
    ]


def test_arithmetic_groups_as_in_python_and_prints_back():
    chance = random.Random(1)

    def term(depth):
        if not depth:
            return chance.choice(["args.a", "args.b", "args.c", "args.c", "1"])
        left, right = (term(chance.randrange(depth)) for _ in "lr")
        return chance.choice(["{} {} {}", "({} {} {})", "- ({}) {} - {}"]).format(left, chance.choice("+-*/"), right)

    numbers = {"a": "0.1", "b": "-7", "c": "2.35"}
    for text in (term(4) for _ in range(80)):
        try:
            exact = {name: Fraction(n) for name, n in numbers.items()} | {"one": Fraction(1)}
            expected = eval(text.replace("args.", "").replace("1", "one"), exact)
        except ZeroDivisionError:
            expected = None
        compared = node(f"{text} > 0")
        value = reader(compared.left)(Frame(args={name: float(n) for name, n in numbers.items()}))
        assert (value is None) == (expected is None)
        assert value is None or Fraction(str(value)) == expected, text
        assert node(show(compared)) == compared


@pytest.mark.parametrize(
    ("rule", "arguments", "expected"),
    [
        ("for(x <- args.a, x.on, y <- x.ys, y > x.n, do: y) == [2, 9]", [{"on": True, "n": 1, "ys": [1, 2, 9]}], True),
        ("for(x <- args.a, x.on, y <- x.ys, do: y) == []", [{"on": False}], True),
        ("for(x <- args.a, x.on, y <- x.ys, do: y) == []", [{"on": True}], None),
        ("for(x <- args.a, x.on, x.n > 0, do: x) == []", [{"on": False}], True),
        ("for(x <- args.a, x.on, x.n > 0, do: x) == []", [{"n": 0}], None),
        ("length(for(x <- args.a, do: x + 1)) == 1", ["one"], True),
        ("present(for(x <- args.a, do: x + 1)[0])", ["one"], None),
        ("present(for(x <- args.a, do: x.n)[0])", [{}], False),
        ("count(x <- args.a, y <- args.a, x < y) == 3", [1, 2, 3], True),
        ("all(args.a, any(x <- args.a, x > it) or it == 3)", [1, 2, 3], True),
        ("all(p <- zip(args.a, [1, 2]), p[0] == p[1])", [1, 2], True),
    ],
)
def test_comprehensions(rule, arguments, expected):
    assert truth(thread(f"hard {rule}"), a=arguments) is expected
    assert node(show(node(rule))) == node(rule)


RULES = """
rule above(xs, n), any(x <- xs, x > n)
rule within(n), all(args.b, it < n)
rule customer(), input.customer
rule either(x, y), default(x.v, y)
rule ignoring(x), all(x <- args.b, x > 0)
rule twice(c), c and not not c
"""


@pytest.mark.parametrize(
    ("used", "by_hand"),
    [
        ("all(x <- args.a, above(x.ys, x.n))", "all(p <- args.a, any(q <- p.ys, q > p.n))"),
        ("all(args.a, within(it))", "all(p <- args.a, all(q <- args.b, q < p))"),
        ("within(count(args.a, it > 0))", "all(q <- args.b, q < count(p <- args.a, p > 0))"),
        ('customer().tier == "gold"', 'input.customer.tier == "gold"'),
        ("either(args.a, either(args.b, 0)) > 0", "default(args.a.v, default(args.b.v, 0)) > 0"),
        ("ignoring(args.a)", "all(args.b, it > 0)"),
        ("twice(args.a) and args.b", "args.a and not not args.a and args.b"),
        ("all(input <- args.a, input == customer())", "all(p <- args.a, p == input.customer)"),
    ],
)
def test_a_rule_means_its_value_and_captures_no_variable(used, by_hand):
    expanded = node(used, RULES)
    assert codec.digest(expanded) == codec.digest(node(by_hand))
    assert node(show(expanded)) == expanded
    stored = codec.decode(Clause, json.loads(json.dumps(codec.encode(Clause(kind="hard", condition=expanded)))))
    assert show(stored.condition, by_rule=True) == show(expanded, by_rule=True)
    assert node(show(expanded, by_rule=True), RULES) == expanded


@pytest.mark.parametrize("step", ["r{0}(r{0}(x))", "r{0}(x) + r{0}(x)", "r{0}(x + x)", "r{0}(for(y <- x, do: x))"])
def test_rules_that_would_expand_exponentially_are_refused(step, monkeypatch):
    monkeypatch.setattr(expressions, "MAX_CONDITION_TERMS", 2000)
    rules = "\n".join(f"rule r{n + 1}(x), {step.format(n)}" for n in range(60))
    assert codes(f"rule r0(x), default(x, nil)\n{rules}") == ["limit"]


def test_renaming_a_rule_that_another_uses_renames_it_in_messages():
    cache = AnalysisCache()
    user = Source("b.cc2", agent_text("hard outer()"))
    for name in ("first", "second"):
        rules = Source("a.cc2", f"rule {name}(), args.n\nrule outer(), {name}() > 1")
        (clause,) = analyze([rules, user], cache=cache).program.agents["a"].clauses
        assert clause.condition.left.rule.name == name


@pytest.mark.parametrize(
    ("declared", "rule"),
    [
        ("fact :now, initially: true", "now()"),
        ("rule :present, present(args.n)", "present() and present(args.n)"),
        ("rule :count, count([1], it > 0) == 1", "count()"),
        ("rule max(a, b), a + b", "max(args.n, 1) == 3"),
        ("rule count(a), a + 1\nrule hours(), 8", "count(hours()) + hours(1) == 3609"),
    ],
)
def test_a_programs_own_name_wins_over_a_builtin(declared, rule):
    assert truth(thread(f"hard {rule}", facts=declared), n=2) is True


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    ("returned", "rule", "expected"),
    [
        ('\ufeff\n {"a": {"b": [0.1, 0.2]}}', "sum(R.a.b) == 0.3", True),
        ('{"a": 1}', 'R[args.key] == 1 and keys(R) == ["a"] and R.a == 1', True),
        ('{"a": 1}', 'length(R) == 8 and contains(R, ": ") and R == "{\\"a\\": 1}" and R.a == 1', True),
        ('{"a": 1}', '"a" in R', None),
        ('{"a": 1}', "present(R.b)", False),
        ('{"a": 1}', "default(R, %{}).a == 1 and all(r <- [R], r.a == 1)", True),
        ("[1, 2]", "R[-1] == 2 and all(x <- R, x > 0) and max(R) == 2 and R ++ [3] == [1, 2, 3]", True),
        ('{"a": 1, "a": 2}', "present(R.a)", None),
        ('{"a": NaN, "b": 1e999999999, "c": 0.10000000000000000001}', "present(R.a) or present(R.b) or R.c > 0", None),
        ("[" * 5000 + "]" * 5000, "present(R[0])", None),
        ('{"a": "{\\"b\\": 1}"}', "R.a.b == 1", None),
        ("[Errno 2] no such order", "present(R.a) or present(R[0])", False),
        ("7", "R == 7", None),
        (blocks('{"a": 1}'), 'R.a == 1 and length(R) == 1 and all(R, it.type == "text")', True),
        (blocks("Found:", "[4, 5]"), "R[0] == 4 and sum(R) == 9 and length(R) == 2", True),
        (blocks('{"a": 1}', '{"a": 2}'), "present(R.a)", None),
    ],
    ids=lambda each: str(each)[:40],
)
@pytest.mark.parametrize("source", ["result", "last(:look).result"])
def test_a_result_that_is_json_text(returned, rule, expected, source):
    desk = thread(f"hard {rule.replace('R', source)}, on: :pay", "capability :pay\ncapability :look")
    desk.call("look", returned)
    assert truth(desk, key="a") is expected


def test_an_argument_that_is_json_text_is_only_a_string():
    assert truth(thread("hard args.a.b == 1 or all(x <- args.c, x.b == 1)"), a='{"b": 1}', c=['{"b": 1}']) is None
