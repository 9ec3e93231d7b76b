"""Warnings about conditions on values, time and history are given only where they are proved."""

import pytest

from cc2.compiler.lint.warnings import find_warnings
from tests.support.programs import program

DAY = "calls(:pay, within: days(1))"


@pytest.mark.parametrize(
    ("clause", "code"),
    [
        (f"hard {DAY} > 5 and {DAY} < 3", "rule_denies_everything"),
        ("hard args.n * 2 > 10 and args.n + 1 < 3", "rule_denies_everything"),
        ("hard called(:look) and not called(:look)", "rule_denies_everything"),
        ("escalate when: now() > 5 and now() < 3", "rule_never_fires"),
        (f"hard {DAY} <= 1 and calls(:pay) > 5", None),
        ("hard args.n * 7 == 1000", None),
        ("hard not present(args.n) and default(args.n, 4) == 4", None),
        ('hard matches(args.id, "x[0-9]{40}") and length(args.id) > 40', None),
        ('hard hour(now(), "UTC") == 23 and weekday(now(), "UTC") == 7', None),
        ("hard called(:look, within: days(1), across: :threads) and calls(:look) == 0", None),
        ("hard last(:look, where: it.args.n == 1).result.n > last(:look, where: it.args.n == 2).result.n", None),
        ("hard mentions(said(), args.a) and not mentions(said(), args.b)", None),
    ],
)
def test_the_warning(clause, code):
    text = f"agent :a do capability :look\ncapability :pay\ngovern do {clause}, on: :pay end end"

    assert [found.code for found in find_warnings(program(text))] == [code] * bool(code)


@pytest.mark.parametrize(
    ("lines", "warned"),
    [("given never", True), ("call given never", True), ("given call never", False), ("never given", False)],
)
def test_a_given_that_only_a_proof_follows(lines, warned):
    written = {"given": "given open: true", "call": "expect :allow, :a, go()", "never": "expect :never, :a, open()"}
    body = "\n".join(written[line] for line in lines.split())
    text = f'fact :open\nagent :a do capability :go, sets: [:open] end\ntest "t" do\n{body}\nend'

    assert [found.code for found in find_warnings(program(text))] == ["unused_given"] * warned
