"""Reads a tool's schema, which is a Pydantic model or a JSON Schema as a map, and validates arguments against it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel

from cc2.compiler.semantics import KINDS, VerdictPlan, arguments_read

from .forms import SEQUENCES, SETS, NoJsonForm, entries_of, form_of

SCALARS = ("number", "string", "boolean")


def is_model(schema: Any) -> bool:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def validated(schema: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each parameter, by its name. A JSON Schema gives defaults and checks nothing."""
    if isinstance(schema, Mapping):
        described = schema.get("properties", {}).items()
        defaults = {
            name: part["default"] for name, part in described if isinstance(part, Mapping) and "default" in part
        }
        return defaults | dict(arguments)
    if not is_model(schema):
        return dict(schema.parse_obj(arguments))
    # Models, rules, steps and reviewers all know a field by its name, whatever alias it has.
    model = schema.model_validate(arguments, by_name=True)
    return (model.model_extra or {}) | {name: item for name, item in vars(model).items() if name in schema.model_fields}


def required_by(schema: Any) -> frozenset[str]:
    if isinstance(schema, Mapping):
        return frozenset(schema.get("required", ()))
    if is_model(schema):
        return frozenset(name for name, field in schema.model_fields.items() if field.is_required())
    return frozenset(name for name, field in schema.__fields__.items() if field.required)


def aliases_in(schema: Any) -> dict[str, list[str]]:
    """The other keys under which a parameter can be given, for each that has any."""
    aliases = {}
    for name, field in schema.model_fields.items() if is_model(schema) else ():
        alias = field.validation_alias
        choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
        if keys := [key for key in choices if isinstance(key, str) and key != name]:
            aliases[name] = keys
    return aliases


def refuse_coerced(plan: VerdictPlan, tool: str, given: Mapping[str, Any], validated: Mapping[str, Any]) -> None:
    """Refuses an argument that a rule reads when validation has changed its kind.

    To the gate, `true` or `"50"` where a number belongs is unknown, which denies. Pydantic would make them 1 and 50.
    """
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
        for of_tool, path in arguments_read(condition):
            if covers if of_tool is None else of_tool in (tool, ""):
                yield path[:1]
