"""What all routes share: access control, the request object, query parameters and error responses."""

from . import errors, parameters
from .access import OPEN_PATH, AccessMiddleware, check_csrf
from .context import Html, RequestContext
from .errors import describe
from .kinds import for_both_kinds, kind_in
from .parameters import Limit, Moment, Skip, Text, certificate_filter, given, optional_generation

__all__ = [
    "OPEN_PATH",
    "AccessMiddleware",
    "Html",
    "Limit",
    "Moment",
    "RequestContext",
    "Skip",
    "Text",
    "certificate_filter",
    "check_csrf",
    "describe",
    "errors",
    "for_both_kinds",
    "given",
    "kind_in",
    "optional_generation",
    "parameters",
]
