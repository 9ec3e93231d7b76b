import subprocess
import sys

import pytest

from cc2.compiler.lint.warnings import find_warnings
from tests.support.programs import program

TEXT = """
fact [:found, :left, :right, :frozen]
fact :verified, initially: :unknown
fact :secret, initially: true, known_to: [:other]
agent :other do
  capability :go_left, requires: not right(), sets: [:left]
  capability :go_right, requires: not left(), sets: [:right]
end
agent :desk do
  capability :lookup, may_set: [:found]
  capability :refund, cost: 5OPTIONS
  govern do
    RULES
  end
end
MORE
"""
PAIR = "coalition :pair, agents: [:desk, :other] do\nensure left()\nowns :other, &go_left/1\nend"

MISMATCHED = """
agent :clerk do
  capability :fetch, feeds_into: :page
  capability :sign, accepts_from: :letter
  behavior :file, triggers_on: :go do
    sequence do fetch() |> sign() end
  end
end
"""


def text(rules="", options="", more=""):
    return TEXT.replace("RULES", rules).replace("OPTIONS", options and f", {options}").replace("MORE", more)


def team(*clauses):
    return "\n".join(["coalition :team, agents: [:desk] do", *clauses, "end"])


@pytest.mark.parametrize(
    ("parts", "code", "told"),
    [
        ({"options": "requires: frozen()"}, "never_enabled", "frozen() starts false, and nothing that can run sets it"),
        ({"options": "requires: frozen(), sets: [:frozen]"}, "never_enabled", "nothing that can run sets it"),
        ({"options": "requires: found() and not found()"}, "never_enabled", "cannot be true"),
        ({"options": "requires: left() and right()"}, "never_enabled", "no sequence of calls"),
        ({"options": "requires: knows(:secret)"}, "never_enabled", "never true for this actor"),
        ({"rules": "budget cost: 4"}, "never_enabled", "it costs 5, which is more than `budget cost: 4` allows"),
        ({"rules": "hard args.n > 5, on: :refund\nhard args.n < 3, on: :refund"}, "never_enabled", "no call of it"),
        ({"options": "sets: [:frozen]", "rules": "shield never(frozen())"}, "never_enabled", "always violate"),
        ({"rules": "hard args.n > 5 and args.n < 3"}, "rule_denies_everything", "can never hold"),
        ({"rules": 'hard args.to == "a" and args.to in ["b", "c"]'}, "rule_denies_everything", "can never hold"),
        ({"rules": 'hard starts_with(args.p, "a") and starts_with(args.p, "b")'}, "rule_denies_everything", "never"),
        ({"rules": "hard args.low > args.high and args.low < args.high"}, "rule_denies_everything", "never"),
        ({"rules": "hard length(args.items) < 0"}, "rule_denies_everything", "can never hold"),
        ({"rules": "hard abs(args.n) < 0"}, "rule_denies_everything", "can never hold"),
        ({"rules": 'hard downcase(args.to) == "a" and args.to == "B"'}, "rule_denies_everything", "can never hold"),
        ({"rules": "hard frozen()"}, "rule_denies_everything", "can never hold"),
        ({"rules": "floor entrench(found())"}, "rule_denies_everything", "already violated at the start"),
        ({"more": MISMATCHED}, "pipeline_infeasible", "sign accepts [:letter], but fetch before it feeds [:page]"),
        ({"rules": "hard found() or not found()"}, "rule_never_fires", "cannot be false"),
        ({"rules": "escalate when: args.n > 9 and args.n <= 9"}, "rule_never_fires", "cannot be true"),
        ({"rules": "hard args.n <= 100\nescalate when: args.n > 200"}, "rule_never_fires", "already denied by"),
        ({"rules": "shield never(frozen())"}, "fact_never_changes", "watches frozen(), which nothing changes"),
        ({"more": team("ensure found()", "floor entrench(verified())")}, "fact_never_changes", "verified()"),
        (
            {"rules": "floor entrench(never(left()))", "more": PAIR},
            "breaks_members_rule",
            "other's go_left would break",
        ),
        ({"more": team("ensure not found()")}, "goal_already_true", "already true at the start"),
        ({"more": team("ensure verified() or not verified()")}, "goal_already_true", "already true at the start"),
    ],
)
def test_a_likely_mistake_gets_one_warning_with_its_place(parts, code, told):
    (warning,) = find_warnings(program(text(**parts)))
    assert (warning.severity, warning.code) == ("warning", code)
    assert told in warning.message
    assert warning.span


SOUND = [
    {"options": "requires: found() and verified()"},
    {"options": "requires: left() and found()"},
    {"options": "requires: known_unknown(:found)"},
    {"options": "requires: belief(:found) > 0.2 and belief(:found) < 0.8"},
    {"options": "requires: knows(:secret)", "more": team("ensure found()", "broadcast [:secret]")},
    {"rules": "hard args.n > 2 and args.n < 3"},
    {"rules": "hard args.n <= 1000\nescalate when: args.n > 200"},
    {"rules": "hard args.n <= 100, on: :lookup\nescalate when: args.n > 200"},
    {"rules": 'hard starts_with(args.p, "/tmp/") and ends_with(args.p, ".txt") and not contains(args.p, "..")'},
    {"rules": 'hard args.to != "a" and args.to not in ["b", "c"]'},
    {"rules": 'hard abs(args.n) <= 5 and args.n < -2 and downcase(args.to) in ["a", "b"]'},
    {"rules": "hard args.n <= 9 and total(:refund, :n) <= 90 and length(args.to) < 5 and all(args.to, it != 1)"},
    {"rules": "shield implies(found(), verified())"},
    {"rules": "shield verified(), on: [:refund]"},
    {"rules": "shield found(), on: [:refund]\nshield eventually(found())"},
    {"rules": "budget cost: 4, on: [:lookup]"},
    {"more": team("ensure verified()")},
    {"rules": "floor entrench(never(right()))", "more": PAIR},
]


@pytest.mark.parametrize("parts", SOUND)
def test_a_sound_program_gets_none(parts):
    assert find_warnings(program(text(**parts))) == []


def test_a_program_without_a_coalition_does_not_load_the_diagrams():
    script = (
        "import sys; from cc2.compiler.pipeline import compile_program; from cc2.compiler.source import Source\n"
        f"print(compile_program([Source('a.cc2', {text()!r})]).ok, 'oxidd' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "True False\n"


def test_ordinary_programs_do_not_load_the_solver():
    script = (
        "import sys; from cc2.compiler.pipeline import compile_program; from cc2.compiler.source import Source\n"
        f"for text in {[text(**parts) for parts in SOUND]!r}: assert compile_program([Source('a.cc2', text)]).program\n"
        "print('z3' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
