"""Turns the parser's failures into messages that say what is wrong and what to write instead."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_CONDITIONAL = "write `if(c, do: a, else: b)` for a value, `implies(a(), b())` for a condition, or `choose do … end`"
_DEFINITION = "name a condition with `rule :name, condition`, and declare a tool with `capability :name`"
_IMPORT = "remove it: a program is all the files given, and each sees the names of the others"
_LOOP = "write `all(x <- list, condition)`, `any(x <- list, condition)` or `for(x <- list, do: value)`"

# Elixir's words that are outside the subset, and what to write instead.
OUTSIDE_SUBSET = {
    **dict.fromkeys(("if", "unless", "else", "case", "cond", "with"), _CONDITIONAL),
    **dict.fromkeys(("def", "defp", "defmacro", "defmacrop", "defstruct", "defguard"), _DEFINITION),
    **dict.fromkeys(("import", "alias", "require"), _IMPORT),
    **dict.fromkeys(("fn", "for", "Enum"), _LOOP),
    **dict.fromkeys(("try", "raise", "receive", "quote"), "nothing in a file runs code; put it in a tool"),
}
# These exist with brackets, as values.
_FUNCTIONS_ONLY = ("if", "for")

_ARITHMETIC = "arithmetic has `+`, `-`, `*`, `/`, `abs`, `min`, `max` and `round`"
_COMMENT = ("this is not how a comment begins", "start a comment with `#`")

# By the text at the fault; the first that fits wins.
_STRAY: dict[str, tuple[str, str]] = {
    "&&": ("`&&` is not an operator here", "write `and`"),
    "||": ("`||` is not an operator here", "write `or`"),
    "===": ("`===` is not an operator here", "write `==`"),
    "!==": ("`!==` is not an operator here", "write `!=`"),
    "=~": ("`=~` is not an operator here", 'write `matches(text, "pattern")` or `contains(text, "part")`'),
    "=<": ("`=<` is not an operator", "write `<=`"),
    "<<<<<<<": ("this is the marker of a merge conflict", "resolve the conflict"),
    "<>": ("`<>` is not an operator here", "write `!=` to compare; strings cannot be joined"),
    "->": ("there are no anonymous functions or `->` arms", _LOOP),
    "..": ("there are no ranges", "write both bounds, as in `args.n >= 1 and args.n <= 10`"),
    "//": _COMMENT,
    "/*": _COMMENT,
    "=": ("`=` does not compare or assign", "write `==` to compare, `key: value` for an option, or `rule :name, …`"),
    "!": ("`!` is not an operator here", "write `not`"),
    "|": ("`|` is not an operator", "write `|>` to chain steps, or `or` between conditions"),
    "@": ("there are no module attributes", "write the value in place, name a condition with `rule`, or use `#`"),
    "~": ("there are no sigils", 'write a list such as `[:a, :b]`, or a string in `"`'),
    "'": ("a string cannot stand in single quotes", 'write it in double quotes: `"text"`'),
    '"""': ("this string is never closed", 'begin the text on the next line, and close it with `"""`'),
    ':"': ("this quoted name is never closed", 'add the closing `"` on this line'),
    '"': ("this string is never closed", 'add the closing `"` on this line'),
    "{": ("there are no tuples or `{…}` blocks", "write `do … end` for a block, `%{a: 1}` for a map, `[…]` for a list"),
    ":": ("this `:` belongs to no name", 'write `:name`, `:"any name"` or `key: value`, with no space at the colon'),
    ".": ("this `.` belongs to no name or number", "write `args.name`, or a number such as `0.5`"),
    "--": ("`--` is not an operator here", "write `for(x <- a, x not in b, do: x)` for lists, or `a - -b` for numbers"),
    "*/": _COMMENT,
    **{sign: (f"`{sign}` is not an operator here", _ARITHMETIC) for sign in ("**", "%", "^")},
}
_LOOKALIKES = {"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "–": "-", "—": "-", "∧": "and", "∨": "or", "¬": "not"}
_CLOSERS = {"OPEN_ROUND": ")", "OPEN_CALL": ")", "OPEN_SQUARE": "]", "OPEN_MAP": "}"}
_OPERATORS = ("COMPARISON", "NOT", "_AND", "_OR", "_PIPE", "_JOIN", "CONCAT", "PLUS", "MINUS", "TIMES")
_NEEDS_MORE = frozenset((*_OPERATORS, "KEY", "BIND", "_ARROW", "_COMMA"))
_ENDINGS = frozenset(("$END", "END", "DO", "_BREAK", "CLOSE_ROUND", "CLOSE_SQUARE", "CLOSE_CURLY", "_COMMA"))


class ParseError(Exception):
    """A syntax error, with its range of offsets and a hint."""

    def __init__(self, message: str, start: int, end: int, hint: str, *, code: str = "syntax") -> None:
        super().__init__(message)
        self.message, self.start, self.end, self.hint, self.code = message, start, end, hint, code


def stray_character(character: str, at: int) -> ParseError:
    if character in "“”„‘’«»":
        return ParseError(f"`{character}` is a curly quote", at, at + 1, 'write straight double quotes: `"text"`')
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    hint = f"write `{plain}`" if plain != character and plain.isascii() else "remove it, or put it in a string"
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    return ParseError(f"unexpected character {name}", at, at + 1, hint)


def outside_subset_message(word: str) -> str:
    return f"{'this form of ' * (word in _FUNCTIONS_ONLY)}`{word}` is Elixir that .cc2 does not have"


def dashed_name(start: int, end: int) -> ParseError:
    hint = 'write it in quotes, as in `:"web-search"`, `call(:"web-search")` or `args."reply-to"`'
    return ParseError("a bare name cannot hold `-`", start, end, hint)


def unexpected_text(text: str, at: int, previous: Any) -> ParseError:
    """The error for text at which no token begins."""
    if error := _unsupported_elixir(previous):
        return error
    if text[at] == ":" and text[at + 1 : at + 2] in tuple("“”„‘’"):
        return stray_character(text[at + 1], at + 1)
    for written, (message, hint) in _STRAY.items():
        if text.startswith(written, at):
            return ParseError(message, at, at + len(written), hint)
    return stray_character(text[at], at)


def unexpected_token(text: str, token: Any, previous: Any, stack: Sequence[Any]) -> ParseError:
    """The error for a token that the grammar does not allow here.

    `previous` is the last token before it other than a line break, and `stack` is the parser's.
    """
    start, end = token.start_pos, token.end_pos
    if error := _unsupported_elixir(previous):
        return error
    if previous and previous.type in _NEEDS_MORE and (token.type in _ENDINGS or "\n" in text[previous.end_pos : start]):
        hint = "remove it, or add what should follow"
        return ParseError(f"nothing follows `{previous}`", previous.start_pos, previous.end_pos, hint)
    bracket = next((entry for entry in reversed(stack) if getattr(entry, "type", None) in _CLOSERS), None)
    if bracket is not None and token.type in _ENDINGS - {"_COMMA"}:
        return _unclosed(text, bracket, token, previous)
    if token.type == "END":
        return ParseError("this `end` closes nothing", start, end, "remove it, or add `do` to the line that it closes")
    if token.type.startswith("CLOSE_"):
        return ParseError(f"this `{token}` closes nothing", start, end, "remove it, or add the bracket that it closes")
    return ParseError(f"unexpected `{_brief(token)}`", start, end, _advice(text, token, previous))


def missing_end(text: str, tokens: Iterable[Any]) -> ParseError:
    """Blames the first block whose `end` is indented less than its opening line, or else the last left open."""
    opened: list[tuple[Any, Any]] = []
    first = None
    for token in tokens:
        first = first or token
        if token.type == "DO":
            opened.append((first, token))
        elif token.type == "END":
            if token.column < opened[-1][0].column:
                break
            opened.pop()
        if token.type in ("_BREAK", "DO"):
            first = None
    keyword, do = opened[-1]
    hint = f"add `end` after the last line of this `{keyword.rstrip('(')}` block"
    return ParseError("this `do` has no `end`", do.start_pos, do.end_pos, hint, code="missing_end")


def _unsupported_elixir(token: Any) -> ParseError | None:
    word = token and token.type in ("NAME", "OPEN_CALL") and token.rstrip("(")
    if word not in OUTSIDE_SUBSET or (word in _FUNCTIONS_ONLY and token.type == "OPEN_CALL"):
        return None
    message = outside_subset_message(word)
    return ParseError(
        message, token.start_pos, token.start_pos + len(word), OUTSIDE_SUBSET[word], code="outside_subset"
    )


def _unclosed(text: str, bracket: Any, token: Any, previous: Any) -> ParseError:
    closer = _CLOSERS[bracket.type]
    if token.type.startswith("CLOSE_"):
        hint = 'write `key: value` or `"key" => value`' if token == closer else f"write `{closer}` to close `{bracket}`"
        if token == closer != "}":
            hint = "put a value before it"
        return ParseError(f"unexpected `{token}`", token.start_pos, token.end_pos, hint)
    if token.type == "_BREAK" and not re.compile(r"\w+(\s|$)").match(text, token.end_pos) and text[token.end_pos :]:
        hint = f"add `,` before the next item, or `{closer}` to close `{bracket}`"
        return ParseError("this line ends with no comma", previous.start_pos, previous.end_pos, hint)
    return ParseError(f"this `{bracket}` is never closed", bracket.start_pos, bracket.end_pos, f"add `{closer}`")


def _advice(text: str, token: Any, previous: Any) -> str:
    if previous and previous.type == "NAME" and text[: previous.start_pos - previous.column + 1].rstrip()[-1:] == ",":
        return f"if `{previous}` begins a statement, remove the comma that ends the line before it"
    if token.type == "OPEN_ROUND" and previous and previous.type == "FIELD":
        return 'there are no modules or methods; write a function such as `all(list, it > 0)` or `contains(a, "b")`'
    if previous and previous.type in ("CONCAT", "PLUS", "MINUS", "TIMES"):
        return f"put a value after `{previous}`"
    if token.type == "COMPARISON":
        return "a comparison has two sides; join several with `and`, as in `args.n > 0 and args.n < 9`"
    if token in ("AND", "OR", "NOT"):
        return f"write `{token.lower()}`"
    if token.type == "_ARROW":
        return "write `>=` to compare, or `implies(a, b)`; `=>` stands only in a map"
    if token.type in ("PLUS", "TIMES", "CONCAT"):
        return "remove it, or put a value before it"
    if token.type == "DO":
        return "`do` follows a keyword and its arguments, as in `agent :name do`"
    if token.type == "KEY" and (not previous or previous.line < token.line):
        if previous and previous.type not in ("DO", "END"):
            return "an option belongs to a statement: end the line before it with a comma"
        return "an option follows a keyword, as in `capability :name, requires: condition`"
    if token.type == "_COMMA":
        return "a statement is a keyword, a space and its arguments, as in `hard a(), on: [:tool]`"
    return "add a comma or an operator before it, or begin a new line"


def _brief(token: str) -> str:
    text = token.strip().partition("\n")[0] or "line break"
    return text if len(text) <= 40 else f"{text[:39]}…"
