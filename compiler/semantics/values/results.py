"""Reads a tool's result that is JSON text, or MCP blocks that hold it, as the value that it spells."""

import json
from decimal import Decimal
from functools import cached_property
from typing import Any

from .copying import WITHHELD, for_rules


class ResultText(str):
    """A tool's result that is text. It is a string, but its fields and items are those of the JSON that it spells."""

    @cached_property
    def content(self) -> Any:
        """The object or array that it spells, `WITHHELD` if that is ambiguous or too deep, or else None."""
        if self.lstrip("\ufeff \t\r\n")[:1] not in ("{", "["):
            return None
        try:
            return for_rules(json.loads(self.lstrip("\ufeff"), parse_float=Decimal, object_pairs_hook=_unambiguous))
        except json.JSONDecodeError:
            return None
        except (ValueError, ArithmeticError, RecursionError):
            return WITHHELD


class ResultBlocks(list[Any]):
    """A tool's result that is MCP content blocks. It is a list, but its fields and items are those of its JSON text."""

    @cached_property
    def content(self) -> Any:
        """That of the one text block that is JSON. `WITHHELD` if several are, and None if none is."""
        texts = (block.get("text") for block in self if block["type"] == "text")
        found = [content for each in texts if type(each) is str and (content := ResultText(each).content) is not None]
        return WITHHELD if len(found) > 1 else found[0] if found else None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so neither does."""
    whole: dict[str, Any] = {}
    for key, item in pairs:
        whole[key] = WITHHELD if key in whole else item
    return whole


def as_result(value: Any) -> Any:
    """A tool's plain result as rules read it."""
    if type(value) is str:
        return ResultText(value)
    is_blocks = type(value) is list and all(type(block) is dict and "type" in block for block in value)
    return ResultBlocks(value) if is_blocks and any(block["type"] == "text" for block in value) else value


def opened(value: Any) -> Any:
    """The value whose fields are taken: the JSON in a result that is text, or else the value itself."""
    if type(value) is ResultText or type(value) is ResultBlocks:
        return value if value.content is None else value.content
    return value


def listed(value: Any) -> Any:
    """The value whose items are taken. Blocks are the items themselves, unless their text is an array."""
    content = opened(value)
    return value if type(value) is ResultBlocks and type(content) is not list else content
