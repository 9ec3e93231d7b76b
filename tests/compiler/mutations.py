"""Programs damaged at random, a few words at a time."""

import re
from pathlib import Path

from cc2.compiler.checking.keywords import FORMS
from cc2.compiler.semantics.builtins.table import CALLABLE
from tests.compiler.checking.test_lowering import LIBRARIAN

SEEDS = [LIBRARIAN, *(path.read_text("utf-8") for path in sorted(Path(__file__).parents[2].glob("examples/*/*.cc2")))]

_TOKEN = re.compile(r'"[^"\n]*"|#.*|&\w+/1|:?\w+(?:\.\w+)*:?|\|>|[=<>]=|\s+|.')
_PUNCTUATION = ['"', '"""\n', "\\", "\0", "\u202e", "\ud800", *"()[]{},;:.&#\n-", "%{", "|>", "=>", " do ", " end "]
_VALUES = ["nil", "true", "-1", "0.5", '""', ':""', "[]", "%{}", "[a: 1]", "%{1 => 2}", "id", "args", "it.a", "&x/2"]
_VALUES += [
    "call()",
    "call(1)",
    "last(1).args",
    "x().y",
    "(a() |> b())",
    "entrench()",
    "null",
    "{}",
    '"a AND ("',
    '"x>1"',
    ":unknown",
    ":emit_event",
]
_EXAMPLES = [builtin.example for builtin in CALLABLE.values()]
_WORDS = [*_PUNCTUATION, *_VALUES, *FORMS, *_EXAMPLES, " not ", " in ", " and ", "on:", "as:"]


def mutated(text, random):
    tokens = _TOKEN.findall(text)
    for _ in range(random.randint(1, 3)):
        words = [index for index, token in enumerate(tokens) if not token.isspace()]
        if not words:
            break
        at, other = random.choice(words), tokens[random.choice(words)]
        alike = [token for token in tokens if token[0] == tokens[at][0]]
        choices = [[], [other], [random.choice(alike)], [random.choice(_VALUES)], [random.choice(_WORDS)]]
        tokens[at : at + 1] = random.choice([*choices, [tokens[at], random.choice(_WORDS)]])
    return "".join(tokens)
