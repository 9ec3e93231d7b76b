"""The reads and actions of the pages, as JSON."""

from . import operations, reads
from .description import OPENAPI, HiddenFields, openapi_document, reference_page
from .metrics import Metrics
from .responses import Json

__all__ = ["OPENAPI", "HiddenFields", "Json", "Metrics", "openapi_document", "operations", "reads", "reference_page"]
