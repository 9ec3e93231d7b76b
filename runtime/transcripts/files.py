"""Streams the conversations of a file of JSON Lines, or of one JSON list, holding one conversation at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import ijson

from cc2.errors import BadInput

from .messages import Conversation, MalformedField, conversation, is_message

# Small, as the parser lets go of what it has read only where a chunk ends between two tokens.
_CHUNK = 2**13
_LONGEST_CAUSE = 80
_OPENING, _CLOSING = ("start_map", "start_array"), ("end_map", "end_array")


def read_conversations(path: Path) -> Iterator[Conversation]:
    """Raises `BadInput`, with the line and the field, at the first conversation that is malformed."""
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
                for number, (line, value) in enumerate(_conversation_values(text), 1):
                    try:
                        yield conversation(value, number)
                    except MalformedField as error:
                        raise _MalformedLine(line, str(error)) from error
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except _MalformedLine as error:
        raise BadInput(f"{path} line {error.args[0]}: {error.args[1]}") from error


class _MalformedLine(Exception):
    """A fault in the file. Its arguments are the line and what is wrong there."""


def _conversation_values(text: io.TextIOWrapper) -> Iterator[tuple[int, Any]]:
    """Each conversation as JSON values, with the line on which it begins.

    A list at the top holds either conversations or the messages of one, and its first item tells which.
    """
    events, empty_first_line = _events(text), None
    for number, (line, event, value) in enumerate(events):
        # `[]` is a conversation with no messages, unless it is the whole file.
        if number == 1 and empty_first_line:
            yield empty_first_line, []
        if event != "start_array":
            yield line, _value(event, value, events)
            continue
        items = _items(events)
        first = next(items, None)
        if first is None and number == 0:
            empty_first_line = line
        elif first is None:
            yield line, []
        elif is_message(first[1]):
            yield line, [first[1], *(message for _, message in items)]
        else:
            yield first
            yield from items


def _items(events: Iterator[tuple[int, str, Any]]) -> Iterator[tuple[int, Any]]:
    for line, event, value in events:
        if event == "end_array":
            return
        yield line, _value(event, value, events)


def _value(event: str, value: Any, events: Iterator[tuple[int, str, Any]]) -> Any:
    """The value that begins with this event."""
    builder, depth = ijson.ObjectBuilder(), 0
    while True:
        builder.event(event, float(value) if type(value) is Decimal else value)
        depth += (event in _OPENING) - (event in _CLOSING)
        if not depth:
            return builder.value
        _, event, value = next(events)


def _events(text: io.TextIOWrapper) -> Iterator[tuple[int, str, Any]]:
    """The parser's events, each with its line. The parser is fed by lines, as it does not count them."""
    parsed = ijson.sendable_list()
    # The default backend, in C, crashes on a very long number and misreads half of a surrogate pair.
    parser = ijson.get_backend("python").basic_parse_coro(parsed, multiple_values=True)
    line, began, depth, blank = 1, 0, 0, True
    try:
        for chunk in chain(iter(partial(text.readline, _CHUNK), ""), [""]):
            # Files that were joined keep a byte order mark each.
            chunk = chunk.replace("\ufeff", " ", 1) if not depth and chunk.startswith("\ufeff") else chunk
            blank = blank and not chunk.strip()
            try:
                if chunk:
                    parser.send(chunk.encode())
                elif not blank:
                    parser.send(b"\n")
                    parser.close()
            finally:
                # What came before a fault says in which value the fault is.
                for event, value in parsed:
                    began = began if depth else line
                    depth += (event in _OPENING) - (event in _CLOSING)
                    yield line, event, value
                parsed.clear()
            line += chunk.endswith("\n")
    except UnicodeError as error:
        raise _MalformedLine(line, "this is not UTF-8; save the file as UTF-8") from error
    except (ijson.JSONError, ValueError, ArithmeticError) as error:
        if not chunk:
            cut = "the file ends inside the value that begins here; it may have been cut short"
            raise _MalformedLine(began if depth else line, cut) from error
        raise _MalformedLine(line, _syntax_fault(error, began if depth and began != line else None)) from error
    finally:
        # A parser that is left inside a value would raise when it is collected.
        with suppress(ijson.JSONError):
            parser.close()


def _syntax_fault(error: Exception, began: int | None) -> str:
    # The parser counts its positions in characters, from a start that means nothing to a reader.
    cause = re.sub(r"( at)?(: line .*| \d+)$", "", str(error))[:_LONGEST_CAUSE]
    within = f", in the value that begins on line {began}" if began else ""
    return f"this is not valid JSON{within}: {cause} (JSON has no trailing comma, comment or NaN)"
