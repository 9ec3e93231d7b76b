"""The OpenAPI document."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib.metadata import version
from typing import Any

from litestar import MediaType, Request, get
from litestar.openapi import OpenAPIConfig, ResponseSpec
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, Schema, SecurityScheme
from litestar.typing import FieldDefinition

from ..http import RequestContext
from ._compat import DataclassSchemaPlugin, PathParameterDefinition


def _operation_id(_: object, method: str, path: Sequence[str | PathParameterDefinition]) -> str:
    return "_".join([method.lower(), *(part if isinstance(part, str) else f"by_{part.name}" for part in path[1:])])


class _Document(JsonRenderPlugin):
    """Renders the OpenAPI document as JSON."""

    def render(self, request: Request[Any, Any, Any], openapi_schema: dict[str, Any]) -> bytes:
        # Litestar writes each union as oneOf, which no whole number satisfies when it is `int | float`.
        return super().render(request, openapi_schema).replace(b'"oneOf":', b'"anyOf":')


OPENAPI = OpenAPIConfig(
    title="cc2",
    version=version("cc2"),
    description="The dashboard's reads and actions. Times are seconds since the epoch.",
    path="/schema",
    render_plugins=[_Document()],
    components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
    security=[{"token": []}],
    use_handler_docstrings=True,
    operation_id_creator=_operation_id,
)


@dataclass(frozen=True, slots=True)
class ErrorResponse:
    """The body of every error."""

    status_code: int
    detail: str


FAILURES = {
    status: ResponseSpec(ErrorResponse, description=meaning, generate_examples=False)
    for status, meaning in {
        400: "The request is malformed.",
        401: "The token or key is missing, wrong, expired or revoked.",
        403: "The role does not allow it, or the proxy did not name the person.",
        404: "Nothing has that name.",
        409: "Refused, or out of date. Nothing was changed.",
        413: "The body is too large.",
        429: "The checker is busy.",
        503: "The store is unavailable.",
    }.items()
}


class HiddenFields(DataclassSchemaPlugin):
    """Leaves out of the schemas what `Json` leaves out of the answers."""

    def to_openapi_schema(self, field_definition: FieldDefinition, schema_creator: Any) -> Schema:
        schema = super().to_openapi_schema(field_definition, schema_creator)
        shown = [each.name for each in fields(field_definition.origin or field_definition.annotation) if each.repr]
        schema.properties = {name: part for name, part in (schema.properties or {}).items() if name in shown}
        schema.required = shown
        return schema


@get("/api/openapi.json", media_type=MediaType.JSON, sync_to_thread=True)
def openapi_document(request: RequestContext) -> bytes:
    return _Document().render(request, request.app.openapi_schema.to_schema())
