"""Checks values against a JSON Schema that someone else wrote, with no fetching and in bounded time."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

if TYPE_CHECKING:
    import jsonschema

# Alternatives that refer to themselves take time exponential in the depth of the value.
_MOST_KEYWORDS = 50_000
_UNCHECKED = "x-unchecked"


class SchemaChecker:
    """`formats` maps the name of each format to check to the type that parses it.

    What only a backtracking search could decide is taken to fit, and is listed, as JSON, in `unchecked`.
    `errors` raises if the schema is malformed, refers to another document, or takes too many steps.
    """

    def __init__(self, schema: Mapping[str, Any], formats: Mapping[str, type]) -> None:
        import jsonschema
        from referencing import Registry

        self.unchecked: set[str] = set()
        self._keywords_left = _MOST_KEYWORDS
        self._patterns: dict[str, SchemaValidator | None] = {}
        format_checker = jsonschema.FormatChecker(formats=())
        for name, kind in formats.items():
            format_checker.checks(name, raises=ValidationError)(partial(_parses, TypeAdapter(kind)))
        dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        keywords = {**dialect.VALIDATORS, "pattern": self._pattern, _UNCHECKED: self._skip}
        counted = {name: partial(self._counted, check) for name, check in keywords.items()}
        bounded = jsonschema.validators.extend(dialect, counted)  # type: ignore[no-untyped-call]
        # An empty registry, as the default one fetches any address that a `$ref` names.
        self._validator = bounded(
            json.loads(json.dumps(schema), object_hook=_without_searches),
            registry=Registry(),
            format_checker=format_checker,
        )

    def errors(self, value: Any) -> list["jsonschema.ValidationError"]:
        return list(self._validator.iter_errors(value))

    def _counted(self, check: Callable[..., Any], *arguments: Any) -> Any:
        self._keywords_left -= 1
        if self._keywords_left < 0:
            raise ValueError("the schema takes too many steps to check")
        return check(*arguments)

    def _pattern(self, _: Any, pattern: str, value: Any, part: Any) -> Iterator["jsonschema.ValidationError"]:
        import jsonschema

        if not isinstance(value, str):
            return
        if pattern not in self._patterns:
            self._patterns[pattern] = _compiled(pattern)
        if (compiled := self._patterns[pattern]) is None:
            self.unchecked.add(json.dumps(value))
        elif not compiled.isinstance_python(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {pattern}")

    def _skip(self, _: Any, keyword: Any, value: Any, part: Any) -> None:
        self.unchecked.add(json.dumps(value))


def _compiled(pattern: str) -> SchemaValidator | None:
    """Pydantic's engine takes linear time, and has no look-around or back-reference."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return None


def _without_searches(part: dict[str, Any]) -> dict[str, Any]:
    """A part of a schema, less what would make the library search with `re`."""
    # At a `$schema`, the library goes back to its own keywords.
    if isinstance(part.get("$schema"), str):
        del part["$schema"]
    if part.pop("patternProperties", None) is not None:
        part |= {"additionalProperties": True, "unevaluatedProperties": True, _UNCHECKED: True}
    return part


def _parses(kind: TypeAdapter[Any], value: object) -> bool:
    if isinstance(value, str):
        kind.validate_python(value)
    return True
