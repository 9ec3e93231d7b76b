"""Completion: the words that may be typed at the cursor.

The statement being typed rarely parses, so the file is read without it, and the statement itself only by its words.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, get_args

from ..checking import CONTENTS, FACT_LISTS, FIELD_ROOTS, FORMS, MODES, OUTCOMES, FileOutline, outline_of
from ..model import ArgumentType, Phase
from ..model import expressions as ex
from ..pipeline import AnalysisCache
from ..semantics import CALL_FIELDS, CALLABLE, SELECTION_OPTIONS, show_atom
from ..source import Source, Span
from ..syntax import parse
from .hover import enclosing_calls


class Suggestion(NamedTuple):
    """One completion. `kind` is "keyword", "option", "function", "value", or the kind of a declared name."""

    text: str
    kind: str
    detail: str = ""


_ACTORS = ("agent", "environment")
_VALUES = {
    "phase": get_args(Phase),
    "args": get_args(ArgumentType),
    "initially": ("unknown",),
    "mode": MODES,
    "across": ("threads",),
    "by": ("requester",),
}
_KINDS_BY_ROLE = {"fact": ("fact",), "claim": ("fact", "rule"), "tool": ("capability",)}
# The kinds of name that an atom may be after each function, option or keyword.
_ATOM_KINDS = {
    **{
        name: _KINDS_BY_ROLE[builtin.parameters[0].role]
        for name, builtin in CALLABLE.items()
        if builtin.parameters and builtin.parameters[0].role in _KINDS_BY_ROLE
    },
    **dict.fromkeys((*FACT_LISTS, "reveals", "broadcast"), ("fact",)),
    "common_knowledge": ("fact", "rule"),
    **dict.fromkeys(("on", "tools", "call"), ("capability",)),
    **dict.fromkeys(("known_to", "against"), _ACTORS),
    **dict.fromkeys(("agents", "owns", "delegates_to", "for"), ("agent",)),
    "expect": ("agent", "coalition"),
}
_CONTINUES = re.compile(r"(?:[-+*/,(\[{&]|\|>|\b(?:and|or|not))\s*(?:#[^\"]*)?$")
_PARTIAL = re.compile(r"(?:(?<![\w\"]):|&)?\w*$")
# A call that is still open after a comma, and its arguments so far.
_OPEN_CALL = re.compile(r"\b(\w+)\(([^()]*,)\s*$")
_CLOSED_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_GENERATOR = re.compile(r"(\w+)\s*<-(?!\d)")
_SIGNATURE = re.compile(r"\s*rule[\s(]\s*\w+[?!]?\(([^()]*)\)")
_CUE = re.compile(r"^\s*(\w+)|(\w+)(?::\s|\()")


def completions(cache: AnalysisCache, place: Span) -> tuple[int, list[Suggestion]]:
    """How many characters before the cursor a suggestion replaces, and the suggestions."""
    lines = cache.files[place.file].outline.file.text.split("\n")
    first = last = min(place.line, len(lines)) - 1
    while first and _CONTINUES.search(lines[first - 1]):
        first -= 1
    typed = " ".join([*lines[first:last], lines[last][: place.column - 1]])
    partial = next(_PARTIAL.finditer(typed, max(0, len(typed) - 200)))[0]
    before = typed.removesuffix(partial)
    if "#" in re.sub(r'"[^"]*"', "", before) or before.count('"') % 2:
        return 0, []
    rest = outline_of(parse(Source(place.file, "\n".join([*lines[:first], "", *lines[last + 1 :]]))))
    outlines = [rest, *(file.outline for file in cache.files.values())]
    calls = enclosing_calls(rest.file, rest.file.offset(first + 1, 1))
    block = calls[-1].name if calls else "file"
    return len(partial), list(dict.fromkeys(_suggestions(before, partial, block, outlines)))


def _suggestions(before: str, partial: str, block: str, outlines: Sequence[FileOutline]) -> Iterator[Suggestion]:
    cues = [keyword or cue for keyword, cue in _CUE.findall(before)]
    if partial.startswith(":"):
        yield from _atoms(cues, before, outlines)
    elif partial.startswith("&") and cues[:1] == ["owns"]:
        yield from (Suggestion(f"&{show_atom(name)[1:]}/1", kind) for name, kind in _names(outlines, ("capability",)))
    elif not cues:
        yield from (Suggestion(word, "keyword", FORMS[word].example) for word in CONTENTS.get(block, ()))
        if block in ("sequence", "choose"):
            yield from _calls(outlines, ("capability", "pipeline"))
    elif before.rstrip().endswith(",") and cues[0] in FORMS and _outside_brackets(before) and cues[0] != "rule":
        yield from _options(cues)
        if cues[0] in ("expect", "pipeline"):
            yield from _calls(outlines, ("capability",))
    elif cues[0] in ("compose", "pipeline"):
        yield from _calls(outlines, ("capability", "pipeline"))
    elif len(cues) == 1 and cues[0] in FORMS and FORMS[cues[0]].arguments == (0,):
        yield from _options(cues)
    elif options := _selection_options(before[-2000:]):
        yield from options
    elif _is_field_of_a_call(before[-2000:]):
        yield from (Suggestion(name, "value", "a field of a call") for name in CALL_FIELDS)
    else:
        yield from _keywords_in(before[-2000:])
        yield from _variables(before[-2000:])
        yield from _calls(outlines, ("fact", "rule"))
        for name, builtin in CALLABLE.items():
            yield Suggestion(name if builtin.parameters else f"{name}()", "function", builtin.example)
        yield from (Suggestion(field, "value") for field in FIELD_ROOTS)


def _variables(before: str) -> Iterator[Suggestion]:
    """The variables of the generators whose calls are still open, and the parameters of the rule."""
    for generator in _GENERATOR.finditer(before):
        depths = accumulate((character in "([{") - (character in ")]}") for character in before[generator.end() :])
        if min(depths, default=0) >= 0:
            yield Suggestion(generator[1], "value", "a variable")
    if signature := _SIGNATURE.match(before):
        yield from (Suggestion(name, "value", "a parameter") for name in re.findall(r"\w+", signature[1]))


def _keywords_in(before: str) -> list[Suggestion]:
    """The `do:` or `else:` that the innermost open call lacks, after a comma."""
    call = _OPEN_CALL.search(_without_closed_brackets(before))
    keywords = CALLABLE[call[1]].keywords if call and call[1] in CALLABLE else ()
    return [Suggestion(f"{each.name}:", "option") for each in keywords if call and f"{each.name}:" not in call[2]]


def _selection_options(before: str) -> list[Suggestion]:
    """The options that a selection lacks, after a comma that follows its positional arguments."""
    call = _OPEN_CALL.search(_without_closed_brackets(before))
    if not call or call[1] not in ex.SELECTING or call[2].count(",") < len(CALLABLE[call[1]].positional):
        return []
    options = {**SELECTION_OPTIONS, **{flag.name: flag.purpose for flag in CALLABLE[call[1]].flags}}
    return [Suggestion(f"{name}:", "option", doc) for name, doc in options.items() if f"{name}:" not in call[2]]


def _is_field_of_a_call(before: str) -> bool:
    """Whether the cursor follows `it.` in a `where:`, or the dot after a `first(…)` or `last(…)`."""
    return bool(
        re.search(r"(?:\bwhere:[^()]*(?:\([^():]*)*\bit|\b(?:first|last))\.$", _without_closed_brackets(before))
    )


def _without_closed_brackets(text: str) -> str:
    while (flat := _CLOSED_BRACKETS.sub("", text)) != text:
        text = flat
    return text


def _atoms(cues: Sequence[str], before: str, outlines: Sequence[FileOutline]) -> Iterable[Suggestion]:
    if before.split() == ["expect"]:
        return (Suggestion(f":{word}", "value") for word in OUTCOMES)
    if cues[:1] == ["view"] and before.rstrip().endswith("tools:"):
        return (Suggestion(":all", "value"), *_atoms(cues, f"{before}[", outlines))
    cue = next((cue for cue in reversed(cues) if cue in _ATOM_KINDS or cue in _VALUES), "")
    if cue in _VALUES:
        return (Suggestion(f":{value}", "value") for value in _VALUES[cue])
    names = [Suggestion(show_atom(name), kind) for name, kind in _names(outlines, _ATOM_KINDS.get(cue, ()))]
    takes_any = cue in ex.SELECTING and before.rstrip().endswith(f"{cue}(")
    return [*names, Suggestion(":any", "value", "every tool")] if takes_any else names


def _options(cues: Sequence[str]) -> Iterable[Suggestion]:
    return (Suggestion(f"{option}:", "option") for option in FORMS[cues[0]].options or () if option not in cues[1:])


def _calls(outlines: Sequence[FileOutline], kinds: Sequence[str]) -> Iterator[Suggestion]:
    signatures = {each.name: each.parameters for outline in outlines for each in outline.definitions if each.parameters}
    for name, kind in _names(outlines, kinds):
        if kind == "rule" and name in signatures:
            yield Suggestion(name, kind, f"{name}({', '.join(signatures[name])})")
        else:
            yield Suggestion(f"{name}()" if name.isidentifier() else f"call({show_atom(name)})", kind)


def _names(outlines: Sequence[FileOutline], kinds: Sequence[str]) -> Iterator[tuple[str, str]]:
    for outline in outlines:
        yield from ((found.name, found.kind) for found in outline.definitions if found.kind in kinds)
        if "capability" in kinds:
            yield from ((name, "capability") for _, name in outline.capabilities)


def _outside_brackets(text: str) -> bool:
    return sum(map(text.count, "([{")) == sum(map(text.count, ")]}"))
