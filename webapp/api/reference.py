"""The page that describes each route of the API, from the OpenAPI document and with nothing from another host."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import quote

from litestar import Litestar, get
from litestar.routes import HTTPRoute

from cc2.runtime.access import Role

from ..http import Html, RequestContext, role_for

_Schema: TypeAlias = Mapping[str, Any]

_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false"}


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldReference:
    """A parameter of a route, or a field of its body or its answer. One with `examples` is in the route's example."""

    name: str
    type: str
    required: bool
    description: str
    examples: Sequence[Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class RouteReference:
    """One method of one address. `example` is a shell command, which reads the shell `variables`."""

    id: str
    method: str
    path: str
    description: str
    role: Role | None
    parameters: list[FieldReference]
    body: list[FieldReference]
    answer: list[FieldReference]
    example: str
    variables: list[str]


@get("/api", sync_to_thread=True)
def reference_page(request: RequestContext) -> Html:
    sections = defaultdict(list)
    for tag, route in _routes(request.app, _origin(request)):
        sections[tag].append(route)
    return request.page("pages/api.html", still=True, sections=sections)


def _origin(request: RequestContext) -> str:
    """The address at which the visitor reached the server, which is a proxy's if there is one."""
    secure = request.headers.get("x-forwarded-proto") == "https"
    return f"{'https' if secure else request.url.scheme}://{quote(request.headers['host'], safe=':[]')}"


def _routes(app: Litestar, origin: str) -> Iterator[tuple[str, RouteReference]]:
    document = app.openapi_schema.to_schema()
    schemas = document["components"]["schemas"]
    handlers = {route.path_format: route.route_handler_map for route in app.routes if isinstance(route, HTTPRoute)}
    for path, operations in document["paths"].items():
        for method, operation in ((name.upper(), each) for name, each in operations.items()):
            role = role_for(handlers[path][method][0], method)
            given = operation.get("parameters", ())
            body = _fields(operation.get("requestBody"), schemas)
            example = _example(origin, path, role, given, body if method == "POST" else None)
            yield (
                operation["tags"][0],
                RouteReference(
                    id=operation["operationId"],
                    method=method,
                    path=path,
                    description=operation["description"],
                    role=role,
                    parameters=[_field(each["name"], each["schema"], each["required"], schemas) for each in given],
                    body=body,
                    answer=_fields(operation["responses"][min(operation["responses"])], schemas),
                    example=example,
                    variables=re.findall(r"\$(\w+)", example),
                ),
            )


def _fields(message: _Schema | None, schemas: _Schema) -> list[FieldReference]:
    """The fields of a JSON body, the required ones first."""
    schema = _resolved((message or {}).get("content", {}).get("application/json", {}).get("schema", {}), schemas)
    required = schema.get("required", ())
    fields = [_field(name, part, name in required, schemas) for name, part in schema.get("properties", {}).items()]
    return sorted(fields, key=lambda each: not each.required)


def _field(name: str, schema: _Schema, required: bool, schemas: _Schema) -> FieldReference:
    default = f"The default is {json.dumps(schema['default'])}." if "default" in schema else ""
    description = f"{schema.get('description', '')} {default}".strip()
    return FieldReference(
        name=name,
        type=_type(schema, schemas),
        required=required,
        description=description,
        examples=schema.get("examples", ()),
    )


def _resolved(schema: _Schema, schemas: _Schema) -> _Schema:
    found: _Schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    return found


def _type(schema: _Schema, schemas: _Schema) -> str:
    schema = _resolved(schema, schemas)
    if "oneOf" in schema:
        return " or ".join(dict.fromkeys(_type(each, schemas) for each in schema["oneOf"]))
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    kind = schema.get("type", "any JSON")
    return "list" if kind == "array" else _TYPES.get(str(kind), str(kind))


def _example(
    origin: str, path: str, role: Role | None, parameters: Sequence[_Schema], body: Sequence[FieldReference] | None
) -> str:
    """A shell command. Names and ids are shell variables, so that it acts on nothing by chance."""
    query = [each["name"] for each in parameters if each["in"] == "query" and each["required"]]
    address = re.sub(r"\{(\w+)\}", lambda part: f"${part[1].upper()}", path)
    address += "".join(f"{'&' if number else '?'}{name}=${name.upper()}" for number, name in enumerate(query))
    key = "CC2_AGENT_KEY" if role is Role.AGENT else "CC2_TOKEN"
    lines = [f'curl -H "Authorization: Bearer ${key}" "{origin}{address}"']
    if body is not None:
        headers = [each["name"] for each in parameters if each["in"] == "header"]
        lines += [f'-H "{name}: ${name.upper().replace("-", "_")}"' for name in headers]
        values = {each.name: each.examples[0] for each in body if each.examples}
        lines.append(f"-H 'Content-Type: application/json' -d {shlex.quote(json.dumps(values))}")
    return " \\\n  ".join(lines)
