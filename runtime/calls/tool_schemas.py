"""A tool's parameters as a JSON Schema that is stored with a waiting call, and the check of an edit against it.

Whoever answers a call may have no app, and so no tool to validate with. The worker still validates before it runs one.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import AnyUrl
from pydantic.json_schema import GenerateJsonSchema

from ..observability import MASK
from .extensions import parameters_of
from .precheck import CheckedCall
from .schema_checker import SchemaChecker
from .steps import StepRecord
from .values import SecretMasker, dumps, is_model, jsonable, normalized

if TYPE_CHECKING:
    import jsonschema

LONGEST_SCHEMA = 64 * 1024
# Marks a schema that stands for Pydantic's validation, which also parses formats and fills in nested defaults.
_PYDANTIC = "x-pydantic"
_FORMATS = {
    "date-time": datetime,
    "date": date,
    "time": time,
    "duration": timedelta,
    "decimal": Decimal,
    "path": Path,
    "uri": AnyUrl,
    "uuid": UUID,
}
_KINDS = {
    "number": "a number",
    "integer": "a whole number",
    "string": "text",
    "boolean": "true or false",
    "array": "a list",
    "object": "a map",
}


def schema_to_store(call: CheckedCall, masker: SecretMasker) -> dict[str, Any] | None:
    """The schema of the call's tool. None if it cannot be made, is too long or holds a secret."""
    if call.tool is None:
        return {}
    tool, parameters, arguments = call.tool.tool, call.tool.parameters, call.stored
    try:
        if (own := call.request.validated_as) is not None:
            tool, parameters = own, parameters_of(own)
        schema: dict[str, Any] = jsonable(_described(tool))
        properties = dict(schema.get("properties", {}))
        # The call was valid, so a required argument that it lacks is injected.
        schema["required"] = [name for name in schema.get("required", ()) if name in arguments]
    except Exception:
        return None
    if parameters is not None:
        properties = {name: properties.get(name, {}) for name in sorted({*parameters, *arguments})}
        schema |= {"properties": properties, "additionalProperties": False}
    for name, part in properties.items():
        # To a remote tool, a default of null stands for leaving the argument out.
        if isinstance(part, dict) and (
            MASK in dumps(arguments.get(name)) or (_PYDANTIC not in schema and part.get("default") is None)
        ):
            part.pop("default", None)
    # The types of injected parameters, such as a graph's state, are long.
    if '"$ref"' not in dumps(schema | {"$defs": None}):
        schema.pop("$defs", None)
    return schema if len(dumps(schema)) <= LONGEST_SCHEMA and masker.shown(schema) == schema else None


def _described(tool: Any) -> Mapping[str, Any]:
    source: Any = getattr(tool, "args_schema", None)
    if (describe := getattr(tool, "describe_arguments", None)) is not None:
        source = describe()
    elif source is None and hasattr(tool, "get_input_schema"):
        source = tool.get_input_schema()
    if is_model(source):
        return {**source.model_json_schema(by_alias=False, schema_generator=_Lenient), _PYDANTIC: True}
    return dict(source or {})


class _Lenient(GenerateJsonSchema):
    """Lets a parameter that JSON Schema cannot describe be anything, and says which text is a decimal."""

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {**super().decimal_schema(schema), "format": "decimal"}

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}

    def emit_warning(self, kind: Any, detail: str) -> None:
        return None


class EditCheck:
    """What the schema stored with a waiting call says of other arguments for it.

    `faults` are why the tool would not take them. `doubts` are the arguments that only the tool itself can decide on,
    or that it may change. `completed` are the arguments as it would then get them.
    """

    def __init__(self, step: StepRecord, edited: Mapping[str, Any]) -> None:
        self._step, self._schema = step, step.notes.schema or {}
        self._properties = self._schema.get("properties", {})
        self._given = normalized(dict(edited), step.notes.types)
        before = step.arguments
        self._changed = [name for name in edited if name not in before or dumps(edited[name]) != dumps(before[name])]
        self._left_out = [name for name in {**step.notes.left_out, **before} if name not in edited]
        self.missing = [name for name in self._schema.get("required", ()) if name not in edited]
        self.faults = [f"{step.tool} requires {name}" for name in self.missing]
        self.doubts = {name for name in self._changed if name in step.notes.rewritten}
        self.completed = self._with_defaults()
        if step.notes.schema is None:
            self.doubts.update(self._changed, self._left_out)
        elif self._changed:
            try:
                self._validate()
            except Exception:
                # The schema is the tool's author's, and may have a reference that cannot be followed here.
                self.doubts.update(self._changed)

    def _with_defaults(self) -> dict[str, Any]:
        notes, defaults = self._step.notes, {}
        for name in self._left_out:
            part = self._properties.get(name)
            if name in notes.defaults:
                defaults[name] = notes.defaults[name]
            elif isinstance(part, dict) and "default" in part:
                defaults[name] = normalized(part["default"], notes.types.get(name))
            elif part is not None and _PYDANTIC in self._schema:
                self.doubts.add(name)
        return {**self._given, **defaults}

    def _validate(self) -> None:
        checker = SchemaChecker(self._schema, _FORMATS if _PYDANTIC in self._schema else {})
        # Where the call's own value does not fit, the tool converts it in a way that the schema does not describe.
        undescribed = {_argument_of(error) for error in checker.errors(dict(self._step.arguments))}
        unchecked_before = set(checker.unchecked)
        for error in checker.errors(self._given):
            name = _argument_of(error)
            if name is None and error.validator == "additionalProperties":
                spare = [each for each in self._changed if each not in self._properties]
                self.faults += [f"{self._step.tool} takes no argument named {each}" for each in spare]
            elif name in undescribed:
                self.doubts.update(self._changed if name is None else {name}.intersection(self._changed))
            elif name in self._changed or (name is None and error.validator != "required"):
                self.faults.append(_fault(error))
        if checker.unchecked != unchecked_before:
            self.doubts.update(self._changed)
        if _PYDANTIC in self._schema:
            self.doubts.update(filter(self._may_be_converted, self._changed))

    def _may_be_converted(self, name: str) -> bool:
        value, part = self._given[name], self._properties.get(name, {})
        if type(value) is int and part.get("type") == "number":
            with suppress(OverflowError):
                return bool(float(value) != value)
            return True
        if not _FORMATS.keys() >= set(re.findall(r'"format": ?"([^"]*)"', dumps(part))):
            return True
        if isinstance(value, str):
            # The call's own value did not show which type this text is parsed as.
            return self._step.arguments.get(name) is None and any(
                key in dumps(part) for key in ('"format"', '"pattern"')
            )
        return '"$ref"' in dumps(part) and _keys_in(value) != _keys_in(self._step.arguments.get(name))


def _keys_in(value: Any) -> set[frozenset[str]]:
    """The keys of each map in the value. A model fills in or drops those that differ from its own."""
    if isinstance(value, dict):
        return {frozenset(value)}.union(*map(_keys_in, value.values()))
    return set[frozenset[str]]().union(*map(_keys_in, value)) if isinstance(value, list) else set()


def _argument_of(error: "jsonschema.ValidationError") -> str | None:
    return str(error.absolute_path[0]) if error.absolute_path else None


def _fault(error: "jsonschema.ValidationError") -> str:
    # Of several alternatives, one that is of the right type says most.
    error = next((each for each in error.context if each.validator != "type"), error)
    place = ".".join(map(str, error.absolute_path)) or "the arguments"
    kinds = [each.validator_value for each in error.context or [error] if each.validator == "type"]
    if kinds:
        names = [str(kind) for each in kinds for kind in (each if isinstance(each, list) else [each])]
        is_quoted = isinstance(error.instance, str) and re.fullmatch(r"-?[\d.]+|true|false", error.instance)
        wanted = " or ".join(_KINDS.get(name, name) for name in names)
        return f"{place} must be {wanted}{', with no quotes' if is_quoted else ''}"
    return f"{place}: {error.message}"[:300]
