"""Erasing and pruning as JSON."""

from litestar import post
from litestar.params import JSONBody
from litestar.types import ControllerRouterHandler

from cc2.runtime.operations import ErasureReport

from ..erasures import Erase, Prune
from ..http import RequestContext
from .description import FAILURES


@post("/erase", sync_to_thread=True, status_code=200, responses=FAILURES, tags=["Data"])
def erase(request: RequestContext, data: JSONBody[Erase]) -> ErasureReport:
    """Erases the data of one user, tenant or thread, for good. Live runs are spared."""
    return data.perform(request)


@post("/prune", sync_to_thread=True, status_code=200, responses=FAILURES, tags=["Data"])
def prune(request: RequestContext, data: JSONBody[Prune]) -> ErasureReport:
    """Erases the data of every thread that has not been used for some time, for good. Live runs are spared."""
    return data.perform(request)


ROUTES: list[ControllerRouterHandler] = [erase, prune]
