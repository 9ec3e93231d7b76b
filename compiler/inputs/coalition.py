"""Translates coalition JSON to a `coalition` block."""

from collections.abc import Iterator

from ..syntax import Node
from . import formulas
from .building import atom, call
from .fields import JsonField

_REQUIRED = ("coalition", "agents", "ensure")
_CLAUSES = ("broadcast", "common_knowledge", "owns", "shield", "floor", "compose")
_OPTIONAL = (*_CLAUSES, "adversary", "version", "provenance", "$schema")


def coalition(document: JsonField) -> list[Node]:
    fields = document.fields(_REQUIRED, _OPTIONAL)
    body = [clause for name, field in fields.items() for clause in _clauses(name, field)]
    lists = {"agents": "agents", "against": "adversary"}
    options: dict[str, Node] = {option: fields[name].atoms() for option, name in lists.items() if name in fields}
    if "version" in fields:
        options["revision"] = fields["version"].atom()
    if "coalition" not in fields:
        return []
    return [call("coalition", document.node, fields["coalition"].atom(), body=body, **options)]


def _clauses(name: str, field: JsonField) -> Iterator[Node]:
    match name:
        case "ensure":
            yield call(name, field.node, formulas.condition(field))
        case "compose":
            yield call(name, field.node, formulas.pipeline(field))
        case "shield" | "floor":
            read = formulas.floor if name == "floor" else formulas.condition
            yield from (call(name, item.node, read(item)) for item in field.items())
        case "broadcast" | "common_knowledge":
            yield call(name, field.node, field.atoms())
        case "owns":
            for owner, tasks in field.entries().items():
                yield call(name, tasks.node, atom(owner, tasks.key), tasks.atoms())
