"""Refuses an argument that a rule reads when validation has changed its kind.

To the gate, `true` or `"50"` where a number belongs is unknown, which denies. Pydantic would make them 1 and 50 first.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import RootModel

from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics.values import KINDS
from cc2.compiler.semantics.verdict_plan import VerdictPlan

from .forms import SEQUENCES, SETS, NoJsonForm, entries_of, form_of

SCALARS = ("number", "string", "boolean")


def refuse_coerced(plan: VerdictPlan, tool: str, given: Mapping[str, Any], validated: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in validated or validated[name] is value:
            continue
        change = next(_changes(value, validated[name]), None)
        if change and any(keys in ((), (name,)) for keys in _arguments_read(plan, tool)):
            raise ValueError(f"{name} holds a {change[0]} where a {change[1]} belongs, and a rule reads it")


def _changes(given: Any, validated: Any) -> Iterator[tuple[str, str]]:
    if isinstance(validated, RootModel):
        yield from _changes(given, validated.root)
    elif isinstance(given, SEQUENCES) and isinstance(validated, SEQUENCES + SETS):
        for pair in zip(given, validated, strict=False):
            yield from _changes(*pair)
    elif isinstance(given, Mapping):
        entries = entries_of(validated) or {}
        for key in given.keys() & entries.keys():
            yield from _changes(given[key], entries[key])
    # Text is how JSON writes an exact number, and the schema that the model is given says so.
    elif (before := KINDS.get(type(given))) in SCALARS and not isinstance(validated, Decimal | Fraction):
        with suppress(NoJsonForm):
            after = KINDS.get(type(form_of({"": validated}).judged[""]))
            if after in SCALARS and after != before:
                yield str(before), str(after)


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
