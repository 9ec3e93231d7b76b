"""Refuses an argument that a rule reads when validation has changed its kind.

To the gate, `true` or `"50"` where a number belongs is unknown, which denies. Pydantic would make them 1 and 50 first.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.verdict_plan import VerdictPlan

from ..gate.values import KINDS, plain

SCALARS = ("number", "string", "boolean")


def refuse_coerced(plan: VerdictPlan, tool: str, given: Mapping[str, Any], validated: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in validated or validated[name] is value:
            continue
        change = next(_changes(plain(value), plain(validated[name])), None)
        if change and any(keys in ((), (name,)) for keys in _arguments_read(plan, tool)):
            raise ValueError(f"{name} holds a {change[0]} where a {change[1]} belongs, and a rule reads it")


def _changes(given: Any, validated: Any) -> Iterator[tuple[str, str]]:
    before, after = KINDS.get(type(given), ""), KINDS.get(type(validated), "")
    if before == after == "list":
        for pair in zip(given, validated, strict=False):
            yield from _changes(*pair)
    elif before == after == "map":
        for key in given.keys() & validated.keys():
            yield from _changes(given[key], validated[key])
    elif before != after and before in SCALARS and after in SCALARS:
        yield before, after


def _arguments_read(plan: VerdictPlan, tool: str) -> Iterator[tuple[str, ...]]:
    """The name of each argument of the tool that the plan reads, or () where it reads them whole."""
    clauses = [rule.clause for rule in plan.rules]
    clauses += [clause for behavior in plan.behaviors.values() for clause in behavior.clauses]
    conditions = [(clause.condition, clause.covers(tool)) for clause in clauses]
    conditions += [(capability.requires, name == tool) for name, capability in plan.capabilities.items()]
    for condition, covers in conditions:
        for node in ex.walk(condition):
            match node:
                case ex.Field("args", keys) if covers:
                    yield keys[:1]
                case ex.Last(other, "args", keys) if other == tool:
                    yield keys[:1]
                case ex.Total(other, argument) if other == tool:
                    yield (argument,)
