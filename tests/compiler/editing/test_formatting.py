import random
import re
from pathlib import Path

import pytest

from cc2.compiler.editing.formatting import format_source
from cc2.compiler.model.codec import digest
from cc2.compiler.source import Source
from cc2.compiler.syntax.parser import parse, tokens
from tests.support.programs import program

EXAMPLES = sorted(path for path in (Path(__file__).parents[3] / "examples").rglob("*.cc2"))
# Those that compile alone.
SOUND = [path for path in EXAMPLES if path.name not in ("misspelt_shield.cc2", "tests.cc2")]
STRING_OR_COMMENT = re.compile(r'(?s:"{3}.*?"{3})|"(?:[^"\\\n]|\\.)*"|(#[^\r\n]*)')


def formatted(text):
    return format_source(Source("a.cc2", text))


def comments(text):
    return [comment.rstrip() for comment in STRING_OR_COMMENT.findall(text) if comment]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", ""),
        ("\n\n  # only a note  ", "# only a note\n"),
        ("\ufefffact  [ :a,:b, ]\r\n\r\n\r\nfact :c", "fact [:a, :b]\n\nfact :c\n"),
        ("fact :a;fact :b   #why", "fact :a\nfact :b #why\n"),
        ("fact [\n:a,\n\t:b,\n    ]", "fact [\n  :a,\n  :b,\n]\n"),
        ("agent :a do end\nagent :b do end", "agent :a do\nend\n\nagent :b do\nend\n"),
        ("choose do a( );b(x: 1) end", "choose do\n  a()\n  b(x: 1)\nend\n"),
        (
            "x do\n\n\tcompose a()\n|>b()&c()\n\n# last\n\nend",
            "x do\n  compose a()\n    |> b() & c()\n\n  # last\nend\n",
        ),
        ("x do\ncapability :a,\n# why\ncost: 1\nend", "x do\n  capability :a,\n    # why\n    cost: 1\nend\n"),
        ('hard args.x  not   in ["a  #b"]and(it>=-1)', 'hard args.x not in ["a  #b"] and (it >= -1)\n'),
        ('plugin :p, m: %{ "a"=>1 }', 'plugin :p, m: %{"a" => 1}\n'),
    ],
)
def test_layout(written, expected):
    assert formatted(written) == expected


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_examples_are_formatted(path):
    text = path.read_text("utf-8")
    assert formatted(text) == text


@pytest.mark.parametrize("path", SOUND, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_comment_on_every_token_that_can_take_one_is_kept(path):
    file = parse(Source("a.cc2", path.read_text("utf-8")))
    meaning, text = digest(program(file.text)), file.text
    for number, token in reversed(list(enumerate(tokens(file)))):
        commented = f"{text[: token.end_pos]} # {number}\n{text[token.end_pos :]}"
        if token.type not in ("NAME", "_BREAK") and not parse(Source("a.cc2", commented)).diagnostics:
            text = commented
    result = formatted(text)
    assert comments(result) == comments(text)
    assert len(comments(result)) > 20
    assert digest(program(result)) == meaning
    assert formatted(result) == result


def test_whatever_parses_keeps_its_tokens_and_formats_to_a_fixed_point():
    pieces = [*"()[],;&\n\n\n  ", "%{", "}", "a", "a(", ":b", "k: ", '"s"', "-1", ".x", " do ", " end", "not ", " in "]
    pieces += [" and ", "|>", "&t/1", "==", "=>", "# c\n", "\t", '"""\n  x\n  """', "a :b", "a()", "[]"]
    rng, parsed = random.Random(1), 0

    def significant(text):
        return [str(t).split() for t in tokens(parse(Source("a", text))) if t.type not in ("_BREAK", "_COMMA")]

    for _ in range(12_000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        if not (file := parse(Source("a", text))).diagnostics:
            parsed += 1
            result = formatted(text)
            assert (significant(result), comments(result)) == (significant(text), comments(text)), text
            assert len(parse(Source("a", result)).statements) == len(file.statements), text
            assert formatted(result) == result, text
    assert parsed > 500


def test_the_command_rewrites_only_what_it_can_read(cc2, tmp_path):
    messy, broken = tmp_path / "messy.cc2", tmp_path / "broken.cc2"
    messy.write_text("fact   :a")
    messy.chmod(0o640)
    assert cc2("fmt", "--check", tmp_path).code == 1
    assert messy.read_text() == "fact   :a"

    broken.write_text("agent   :a do")
    result = cc2("fmt", tmp_path)
    assert (result.code, "broken.cc2:1" in result.err) == (2, True)
    assert (messy.read_text(), broken.read_text()) == ("fact :a\n", "agent   :a do")
    assert messy.stat().st_mode & 0o777 == 0o640
    assert cc2("fmt", "--check", messy).code == 0
