"""What a tool's schema says of its parameters. A schema is a Pydantic model, or a JSON Schema as a map."""

from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel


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
