import json
import random

import pytest

from cc2.compiler.escapes import spelt_out, spelt_out_lines

ORDINARY = [
    "Émile's Ölmühle",
    "مرحبا، أريد استرداد ٣٠٠ دينار",
    "שָׁלוֹם, החזר 300",
    "می\u200cخواهم",
    "क्\u200dष",
    "山田\u3000太郎",
    "👩🏽\u200d💻 ❤\ufe0f ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🇫🇷",
    "🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_writing_is_left_alone(text):
    assert spelt_out(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\u202e300", r"\u202e300"),
        ("\u2067a\u2069\u200f", r"\u2067a\u2069\u200f"),
        ("A\u200d1 é\u200cé", r"A\u200d1 é\u200cé"),
        ("a\ufe0f\u3164\u2800", r"a\ufe0f\u3164\u2800"),
        ("a\xa0b\xad", r"a\u00a0b\u00ad"),
        ("🏴\U000e0041", r"🏴\udb40\udc41"),
        ("❤\ufe0f\ufe0f", "❤\ufe0f" + r"\ufe0f"),
        ("\x1b[2J\r\n\x7f\ud800", r"\u001b[2J\u000d\u000a\u007f\ud800"),
    ],
)
def test_what_cannot_be_seen_is_an_escape(text, shown):
    assert spelt_out(text) == shown


def test_lines_keep_their_breaks_and_tabs_but_cannot_overwrite_themselves():
    assert spelt_out_lines("a\r\n\tb\rc\u2028") == "a\r\n\tb\\u000dc\\u2028"


def test_json_keeps_its_value_and_a_second_pass_changes_nothing():
    rng = random.Random(7)
    alphabet = [*"".join(ORDINARY), *'\\"\n\t\0\x7f\x85\u202e\u200b\U000e0041']
    for _ in range(500):
        value = {"".join(rng.choices(alphabet, k=8)): ["".join(rng.choices(alphabet, k=20))]}
        shown = spelt_out_lines(json.dumps(value, ensure_ascii=False, indent=2))
        assert json.loads(shown) == value
        assert spelt_out_lines(shown) == shown
