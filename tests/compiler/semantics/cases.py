"""Uses of a built-in, generated from its signature: the text, a run to evaluate it in, and the reference's answer."""

import inspect
import itertools
import json
import random
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from tests.compiler.semantics.references import REFERENCES, SAMPLES, are

VALUES = {
    "number": [-7, -0.1, 0, 0.3, 1, 1.0, 7, 10**20],
    "string": ["", "a", "ab", "Ab", "b", "\u00e9", "e\u0301", "E\u0301b"],
    "boolean": [False, True],
    "list": [[], [1], [1, 7], [0, "a"], ["ab", "\u00e9"], [None, 1]],
    "map": [{}, {"k": 1}, {"k": "a", "j": 1}],
}
# The cost and confidence of each tool.
TOOLS = {"pay": (0.1, 0.5), "look": (2, 0.75)}
TRUTHS = [False, None, True]


class Argument(NamedTuple):
    """`text` is None for a value that is passed in the call. `rank` orders those that have an order."""

    text: str | None
    value: Any
    rank: Any = None


class Call(NamedTuple):
    tool: str
    args: dict
    result: Any
    cost: Any
    confidence: Any


class Run(NamedTuple):
    """The last call is the proposed one. A fact's value is a truth or a belief."""

    facts: dict
    hidden: tuple
    calls: list
    now: int = 1_790_000_000


class Case(NamedTuple):
    text: str
    arguments: tuple
    run: Run
    expected: Any


def _above(limit):
    return lambda item: item > limit if are(Fraction, item) else None


WRITTEN = {
    "condition": [Argument(None, value, rank) for rank, value in enumerate(TRUTHS)] + [Argument(None, 1)],
    "body": [Argument("it > 5", _above(5), 0), Argument("it > 0", _above(0), 1), Argument("it > -1", _above(-1), 2)],
    "each": [Argument("it", lambda item: item), Argument("[it, 1]", lambda item: [item, 1])],
    "claim": [
        Argument("f() and g()", lambda world: world["f"] and world["g"], 0),
        Argument(":f", lambda world: world["f"], 1),
        Argument("f() or g()", lambda world: world["f"] or world["g"], 2),
        Argument("g() or not g()", lambda world: True, 3),
    ],
    "tool": [Argument(f":{tool}", tool) for tool in TOOLS],
    "argument": [Argument(":n", "n")],
    "fact": [Argument(":f", "f")],
    "secret": [Argument('"KEY"', "KEY")],
    "confidence": [Argument("0.25", 0.25), Argument("0.5", 0.5), Argument("1", 1)],
    "path": [Argument(".".join(["", *path]), path) for path in (("args", "n"), ("result", "n"), ("result", "x"))],
}


def exact(value):
    """With each number as the decimal that it prints as."""
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    return Fraction(str(value)) if type(value) in (int, float) else value


def literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "%{" + ", ".join(f"{key}: {literal(item)}" for key, item in value.items()) + "}"
    return "nil" if value is None else json.dumps(value, ensure_ascii=False)


def written(builtin, texts):
    """The source text of a use, from the text of each argument."""
    if builtin.notation == "index":
        return "{}[{}]".format(*texts)
    if builtin.notation != "call":
        symbol = builtin.symbol or builtin.name
        return f"{symbol} {texts[0]}" if builtin.notation == "prefix" else f" {symbol} ".join(texts)
    texts = [f"{each.name}: " * each.keyword + text for each, text in builtin.bind(texts)]
    if builtin.name == "for":
        texts[0] = f"it <- {texts[0]}"
    takes_path = any(parameter.role == "path" for parameter in builtin.parameters)
    inside, path = (texts[:-1], texts[-1]) if takes_path else (texts, "")
    return f"{builtin.name}({', '.join(filter(None, inside))}){path}"


def choices(builtin, parameter):
    """Every value of the parameter's own types, and one of each other type."""
    if parameter.role == "flag":
        return [Argument("", False), Argument(f"{parameter.name}: true", True)]
    if parameter.role not in ("value", "nullable", "list"):
        return WRITTEN[parameter.role]
    fitting = parameter.types or VALUES
    values = [value for kind, pool in VALUES.items() for value in (pool if kind in fitting else pool[1:2])]
    values += [None, *SAMPLES[builtin.name]]
    if parameter.name == "places":
        # So many places are past the limit on a number's size, which test_work_limit.py covers.
        values.remove(10**20)
    return [Argument(None, value, value if type(value) in (int, float) else None) for value in values]


def random_run(chance):
    def call():
        tool = chance.choice(list(TOOLS))
        return Call(tool, {"n": chance.choice([0.1, 0.2, 3, 3, 3, -1, "x"])}, {"n": chance.randrange(3)}, *TOOLS[tool])

    facts = {name: chance.choice([*TRUTHS, 0.25]) for name in "fg"}
    return Run(facts, tuple(chance.sample("fg", chance.randrange(2))), [call() for _ in range(chance.randint(1, 4))])


def case(builtin, arguments, run, *, last_is_literal=False):
    texts = [f"args.p{index}" if each.text is None else each.text for index, each in enumerate(arguments)]
    if last_is_literal:
        texts[-1] = literal(arguments[-1].value)
    passed = {f"p{index}": each.value for index, each in enumerate(arguments) if each.text is None}
    proposed = run.calls[-1]
    run = run._replace(calls=[*run.calls[:-1], proposed._replace(args=proposed.args | passed)])
    given = [exact(each.value) for each in arguments]
    if reads_the_run(builtin):
        given.insert(0, run._replace(calls=[Call(*exact(list(call))) for call in run.calls]))
    return Case(written(builtin, texts), arguments, run, exact(REFERENCES[builtin.name](*given)))


def reads_the_run(builtin):
    return "run" in inspect.signature(REFERENCES[builtin.name]).parameters


@cache
def cases(builtin):
    """Every combination of arguments, in several runs if the run matters. Each is also tried with a literal."""
    chance = random.Random(builtin.name)
    runs = [random_run(chance) for _ in range(20 if reads_the_run(builtin) else 1)]
    # Whether a `for` is nested is not written as an option.
    parameters = builtin.parameters[:-1] if builtin.name == "for" else builtin.parameters
    pools = [choices(builtin, parameter) for parameter in parameters]
    combinations = list(itertools.product(*pools))
    shorter = list(itertools.product(*pools[:-1])) if parameters and parameters[-1].optional else []
    found = [case(builtin, arguments, run) for run in runs for arguments in combinations + shorter]
    if builtin.parameters and (final := builtin.parameters[-1]).role in ("value", "list"):
        fitting = [value for kind in final.types or VALUES for value in VALUES[kind]]
        literals = (each for each in combinations if any(each[-1].value is value for value in fitting))
        found += [case(builtin, arguments, runs[0], last_is_literal=True) for arguments in literals]
    return found
