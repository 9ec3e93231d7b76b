"""The `governance` of a CC1 agent, as the clauses of a `govern` block."""

import re
from collections.abc import Iterator, Sequence

from ..syntax import tree
from ..syntax.mistakes import Mistake
from ..syntax.tree import Node
from .building import atoms, call, negated
from .fields import Field
from .json_text import read_json

_ENTRY = re.compile(r"\s*([^\W\d]\w*)\s*+([<>!=]=|[<>=:])\s*+([\w.@/+-]+)\s*")
_THRESHOLD = re.compile(r"(\w{1,255}?)_(exceeds|above|below)(_\w{1,255})?")
_BY_A_PERSON = "every call of this agent waits for a person; an entry such as `name=value` is judged without one"


def clauses(governance: Field, tools: Sequence[str]) -> Iterator[Node]:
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


def _hard(entry: Field) -> Node:
    text = entry.text()
    if found := _ENTRY.fullmatch(text):
        name, operator, written = found.groups()
        value = _scalar(written)
        forbidden = _condition(name, "==" if operator in ("=", ":") else operator, value, entry.node)
        # `Note: irreversible` is more likely a sentence than a value.
        if forbidden and not (operator == ":" and isinstance(value, str)):
            return call("floor", entry.node, call("entrench", entry.node, negated(forbidden)))
    return _for_a_person(text, entry)


def _escalation(name: str, trigger: Field) -> Iterator[Node]:
    value = trigger.value
    if not isinstance(value, str | int | float):
        trigger.error("must be a number, a string, `true` or `false`", "write one value")
    elif _THRESHOLD.fullmatch(name) and not _is_number(value):
        trigger.error("must be a number", "write it without quotes or a unit")
    elif isinstance(value, str) and len(value.split()) > 1:
        yield _for_a_person(f"{name}: {value}", trigger)
    elif value is not False and (when := _condition(name, "==", value, trigger.node)):
        yield call("escalate", trigger.node, when=when)


def _condition(name: str, operator: str, value: str | float, at: Node) -> Node | None:
    """What the entry says of a call's arguments, or None where it can only be read by a person."""
    limit = tree.Literal(value, at.start, at.end)
    if operator == "==" and (threshold := _THRESHOLD.fullmatch(name)):
        if name == "confidence_below" and _is_number(value):
            return call(name, at, limit)
        name, operator = threshold[1] + (threshold[3] or ""), "<" if threshold[2] == "below" else ">"
    if operator not in ("==", "!=") and not _is_number(value):
        return None
    argument = tree.Access(tree.Name("args", at.start, at.end), (name,), at.start, at.end)
    return tree.Operation(operator, (argument, limit), at.start, at.end)


def _scalar(written: str) -> str | float:
    try:
        node = read_json(written.lower())
    except Mistake:
        return written
    return node.value if isinstance(node, tree.Literal) and node.value is not None else written


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _prose(text: str, entry: Field) -> tree.Prose:
    return tree.Prose(text, entry.node.start, entry.node.end)


def _for_a_person(text: str, entry: Field) -> Node:
    entry.warn("needs_judgment", "cannot be judged by a machine, and needs a person's judgment", _BY_A_PERSON)
    return call("escalate", entry.node, when=_prose(text, entry))


def _autonomy(autonomy: Field, tools: Sequence[str]) -> Iterator[Node]:
    fields = autonomy.fields((), ("level", "model_tier", "heartbeat_seconds", "budget"))
    budget = fields.pop("budget").entries() if "budget" in fields else {}
    unenforced = [*fields, *(name for name in budget if name != "require_approval_for")]
    for entry in budget["require_approval_for"].items() if "require_approval_for" in budget else ():
        action = entry.text()
        if covered := [
            tool for tool in tools if tool.startswith(f"{action}.") or action in (tool, tool.split(".")[-1])
        ]:
            always = tree.Literal(True, entry.node.start, entry.node.end)
            yield call("escalate", entry.node, when=always, on=atoms(covered, entry.node))
        else:
            unenforced.append(f"approval for {action} (no step has that name)")
    if unenforced:
        hint = f"cc2 does not act on: {', '.join(unenforced)}. Write such limits in a scope's `govern` block"
        autonomy.warn("not_enforced", "is kept as metadata, but is not all enforced", hint)
