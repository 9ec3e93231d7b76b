"""What all routes share: access control, the request object, query parameters and error responses."""

from . import errors, parameters
from .access import OPEN_PATH, AccessMiddleware, session_cookie
from .context import Html, RequestContext
from .errors import describe
from .guards import check_csrf, check_role, needs, role_for
from .kinds import for_both_kinds, kind_in
from .parameters import Limit, Moment, Skip, Text, certificate_search, given, optional_generation, run_search
from .thread_ids import thread_in
from .visitors import Visitor

__all__ = [
    "OPEN_PATH",
    "AccessMiddleware",
    "Html",
    "Limit",
    "Moment",
    "RequestContext",
    "Skip",
    "Text",
    "Visitor",
    "certificate_search",
    "check_csrf",
    "check_role",
    "describe",
    "errors",
    "for_both_kinds",
    "given",
    "kind_in",
    "needs",
    "optional_generation",
    "parameters",
    "role_for",
    "run_search",
    "session_cookie",
    "thread_in",
]
