"""The private names of Litestar's that cc2 uses. pyproject.toml bounds the version to what is tested."""

from litestar._openapi.schema_generation.plugins.dataclass import DataclassSchemaPlugin
from litestar.types.internal_types import PathParameterDefinition

__all__ = ["DataclassSchemaPlugin", "PathParameterDefinition"]
