"""Translates the `governance` of a CC1 agent to the clauses of a `govern` block."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..syntax import Node, ParseError, tree
from .building import atoms, call, negated
from .fields import JsonField
from .json_text import read_json

_PATH = r"[^\W\d][\w-]*+(?:\.[\w-]++)*+"
_RELATION = r"[<>!=]=|[<>=≤≥≠]"
_ENTRY = re.compile(rf"""\s*({_PATH})\s*+({_RELATION}|:)(\s*+)("[^"]*"|'[^']*'|[\w.@/+-]+)\s*""")
_SPELLINGS = {"=": "==", ":": "==", "≤": "<=", "≥": ">=", "≠": "!="}
_ROOTS = ("args", "input", "result")
# What only a rule holds: a comparison, a list, a threshold, or a path into a run's data.
_RULE_MARK = re.compile(
    rf"[<>=≤≥≠]|\bin\s*+[\[(]|_(?:exceeds|above|below)(?:_\w{{1,255}})?\s*+:\W{{0,4}}\d|\b(?:{'|'.join(_ROOTS)})\.\w"
)
_CONNECTIVES = ("and", "or", "not", "in", "is", "true", "false", "null")
_THRESHOLD = re.compile(r"(\w{1,255}?)_(exceeds|above|below)(_\w{1,255})?")
_BY_A_PERSON = "every call of this agent waits for a person; an entry such as `name=value` is judged without one"


def clauses(governance: JsonField, tools: Sequence[str]) -> Iterator[Node]:
    for name, field in governance.fields((), ("hard", "soft", "escalate_when", "infer_from_goal", "autonomy")).items():
        match name:
            case "hard":
                yield from map(_hard, field.items())
            case "soft":
                yield from (call("soft", item.node, _prose(item.text(), item)) for item in field.items())
            case "escalate_when":
                for key, trigger in field.entries().items():
                    yield from _escalation(key, trigger)
            case "infer_from_goal" if field.flag():
                yield _for_a_person("the rules are to be inferred from the goal", field)
            case "autonomy":
                yield from _autonomy(field, tools)


def _hard(entry: JsonField) -> Node:
    text = entry.text()
    if forbidden := _comparison(text, entry.node):
        return call("floor", entry.node, call("entrench", entry.node, negated(forbidden)))
    return _sentence(text, entry)


def _escalation(name: str, trigger: JsonField) -> Iterator[Node]:
    value, at = trigger.value, trigger.node
    if not isinstance(value, str | int | float):
        trigger.error("must be a number, a string, `true` or `false`", "write one value")
    elif _THRESHOLD.fullmatch(name.rpartition(".")[2]) and not _is_number(value):
        trigger.error("must be a number", "write it without quotes or a unit")
    elif value is False and not name.startswith(tuple(f"{root}." for root in _ROOTS)):
        return
    elif value is True and _looks_like_a_rule(name) and not re.fullmatch(_PATH, name):
        yield _escalation_by(name, trigger)
    elif isinstance(value, str) and re.match(rf"\s*(?:{_RELATION})", value):
        yield _escalation_by(f"{name} {value}", trigger)
    elif isinstance(value, str) and len(value.split()) > 1:
        yield _sentence(f"{name}: {value}", trigger)
    elif when := _condition(name, "==", value, at):
        yield call("escalate", at, when=when)


def _escalation_by(text: str, trigger: JsonField) -> Node:
    when = _comparison(text, trigger.node)
    return call("escalate", trigger.node, when=when) if when else _sentence(text, trigger)


def _comparison(text: str, at: Node) -> Node | None:
    """The condition that text such as `name=value` states, if that is all it holds."""
    if not (found := _ENTRY.fullmatch(text)):
        return None
    name, operator, space, written = found.groups()
    value = written[1:-1] if written[0] in "\"'" else _scalar(written)
    # `Note: irreversible` is more likely a sentence than a value, and `https://…` an address.
    is_word = "." not in name and "_" not in name
    if operator == ":" and value == written and is_word and (space or written.startswith("//")):
        return None
    return _condition(name, _SPELLINGS.get(operator, operator), value, at)


def _condition(name: str, operator: str, value: str | float, at: Node) -> Node | None:
    """A comparison of a name with a value.

    None where the value does not suit the operator. A name with no root is an argument of the call.
    """
    limit, keys = tree.LiteralNode(value, at.start, at.end), name.split(".")
    root = keys.pop(0) if keys[0] in _ROOTS and keys[1:] else "args"
    if operator == "==" and (threshold := _THRESHOLD.fullmatch(keys[-1])):
        if name == "confidence_below" and _is_number(value):
            return call(name, at, limit)
        keys[-1], operator = threshold[1] + (threshold[3] or ""), "<" if threshold[2] == "below" else ">"
    if operator not in ("==", "!=") and not _is_number(value):
        return None
    subject = tree.AccessNode(tree.NameNode(root, at.start, at.end), tuple(keys), at.start, at.end)
    return tree.OperatorNode(operator, (subject, limit), at.start, at.end)


def _sentence(text: str, entry: JsonField) -> Node:
    """A rule in words.

    A person can approve what a sentence forbids, so a rule that is only miswritten must not pass for one.
    """
    if not _looks_like_a_rule(text):
        return _for_a_person(text, entry)
    hint = "write one comparison, as in `input.amount>500` or `region='eu west'`; for a person to judge, a sentence"
    entry.error("looks like a rule, but cannot be read as one", hint)
    return call("escalate", entry.node, when=_prose(text, entry))


def _looks_like_a_rule(text: str) -> bool:
    """Whether it has a mark of a rule and no two ordinary words in a row."""
    words = [word.isalpha() and word.lower() not in _CONNECTIVES for word in text.rstrip(". ").split()]
    return bool(_RULE_MARK.search(text)) and not any(map(all, pairwise(words)))


def _scalar(written: str) -> str | float:
    try:
        node = read_json(written.lower())
    except ParseError:
        return written
    return node.value if isinstance(node, tree.LiteralNode) and node.value is not None else written


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _prose(text: str, entry: JsonField) -> tree.ProseNode:
    return tree.ProseNode(text, entry.node.start, entry.node.end)


def _for_a_person(text: str, entry: JsonField) -> Node:
    entry.warn("needs_judgment", "cannot be judged by a machine, and needs a person's judgment", _BY_A_PERSON)
    return call("escalate", entry.node, when=_prose(text, entry))


def _autonomy(autonomy: JsonField, tools: Sequence[str]) -> Iterator[Node]:
    fields = autonomy.fields((), ("level", "model_tier", "heartbeat_seconds", "budget"))
    budget = fields.pop("budget").entries() if "budget" in fields else {}
    unenforced = [*fields, *(name for name in budget if name != "require_approval_for")]
    for entry in budget["require_approval_for"].items() if "require_approval_for" in budget else ():
        action = entry.text()
        if covered := [
            tool for tool in tools if tool.startswith(f"{action}.") or action in (tool, tool.split(".")[-1])
        ]:
            always = tree.LiteralNode(True, entry.node.start, entry.node.end)
            yield call("escalate", entry.node, when=always, on=atoms(covered, entry.node))
        else:
            unenforced.append(f"approval for {action} (no step has that name)")
    if unenforced:
        hint = f"cc2 does not act on: {', '.join(unenforced)}. Write such limits in a scope's `govern` block"
        autonomy.warn("not_enforced", "is kept as metadata, but is not all enforced", hint)
