"""Two texts side by side, with the changed words marked and long unchanged parts folded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, zip_longest

from markupsafe import Markup

from cc2.runtime.views import Excerpt

from .highlighting import highlight

_CONTEXT = 4
_LONGEST_COMPARED_LINE = 1_000
_WORD = re.compile(r"\w+|\s+|.")

_Ranges = list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class DiffLine:
    """One line of one side, with its changed words."""

    number: int
    html: Markup


@dataclass(frozen=True, slots=True)
class DiffRow:
    """A row of the diff. Either side may be missing. A row with neither stands for `folded` unchanged lines."""

    old: DiffLine | None = None
    new: DiffLine | None = None
    changed: bool = False
    folded: int = 0


def side_by_side(before: Excerpt | None, after: Excerpt | None) -> list[DiffRow]:
    old, old_start = (before.lines, before.first_line) if before else ([], 1)
    new, new_start = (after.lines, after.first_line) if after else ([], 1)

    def row(left: int | None, right: int | None, changed: bool) -> DiffRow:
        marks: tuple[_Ranges, _Ranges] = ([], [])
        if changed and left is not None and right is not None:
            marks = _changed_words(old[left], new[right])
        return DiffRow(
            None if left is None else DiffLine(old_start + left, highlight(old[left], marks[0])),
            None if right is None else DiffLine(new_start + right, highlight(new[right], marks[1])),
            changed,
        )

    rows: list[DiffRow] = []
    for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        pairs = list(zip_longest(range(old_from, old_to), range(new_from, new_to)))
        if tag == "equal" and len(pairs) > 4 * _CONTEXT:
            rows += [row(*pair, False) for pair in pairs[:_CONTEXT]]
            rows.append(DiffRow(folded=len(pairs) - 2 * _CONTEXT))
            pairs = pairs[-_CONTEXT:]
        rows += [row(*pair, tag != "equal") for pair in pairs]
    return rows


def _changed_words(old: str, new: str) -> tuple[_Ranges, _Ranges]:
    if max(len(old), len(new)) > _LONGEST_COMPARED_LINE:
        return [], []
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
    if matcher.ratio() < 0.6:
        return [], []
    changes = [code for code in matcher.get_opcodes() if code[0] != "equal"]
    return _ranges(old_words, [code[1:3] for code in changes]), _ranges(new_words, [code[3:] for code in changes])


def _ranges(words: Sequence[str], word_ranges: _Ranges) -> _Ranges:
    offsets = [0, *accumulate(map(len, words))]
    return [(offsets[start], offsets[end]) for start, end in word_ranges if start < end]
