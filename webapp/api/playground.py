"""The playground as JSON. It runs no tool and stores nothing."""

import json
from functools import partial
from typing import Annotated, Any

from litestar import post
from litestar.params import JSONBody
from litestar.types import ControllerRouterHandler
from msgspec import Meta, Struct

from cc2.runtime.access import Role
from cc2.runtime.views import drafts

from ..http import RequestContext, Text, needs
from ..playground import (
    ExampleProgram,
    Findings,
    Trial,
    TrialResult,
    draft_of,
    example_programs,
    findings_on,
    result_of,
)
from .description import FAILURES
from .reads import read

ask = partial(post, status_code=200, responses=FAILURES, tags=["Playground"], opt=needs(Role.VIEWER))


class DraftRequest(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: Annotated[str, Meta(examples=["agent :support do capability :refund end"])]
    file: Annotated[str, Meta(min_length=1, description="The live file that the source stands in for.")] | None = None


class TrialRequest(DraftRequest, frozen=True, kw_only=True):
    agent: Annotated[str, Meta(examples=["support"])]
    tool: Annotated[str, Meta(examples=["refund"])]
    arguments: Annotated[dict[str, Any], Meta(examples=[{"amount": 40}])] = {}
    facts: Annotated[dict[str, bool], Meta(description="The value of each fact before the earlier calls.")] = {}
    user: str = ""
    tenant: str = ""
    at: Annotated[str, Meta(description="The time, in ISO 8601 with Z or an offset.")] = ""
    said: Annotated[str, Meta(description="What the user wrote.")] = ""
    earlier: Annotated[list[str], Meta(description="Earlier calls of the agent, or other lines of a test.")] = []


@read("/playground", tags=["Playground"])
def read_live_file(request: RequestContext, file: Text = None) -> drafts.LiveFile:
    """The names of the live program's files, and the text of one."""
    with request.store.read() as tx:
        return drafts.live_file(tx, file or None)


@read("/playground/examples", tags=["Playground"])
def list_examples() -> list[ExampleProgram]:
    """Whole programs to start from."""
    return example_programs()


@ask("/playground")
async def check_draft(request: RequestContext, data: JSONBody[DraftRequest]) -> Findings:
    """Compiles a text, runs its tests and compares it with what is live. Nothing is published."""
    return await findings_on(request.dashboard.sandbox, request.store, data.source, data.file)


@ask("/playground/try")
async def try_draft(request: RequestContext, data: JSONBody[TrialRequest]) -> TrialResult:
    """Gives the verdict of a text's rules on one call, and that call as a test. No tool runs."""
    trial = Trial(
        agent=data.agent,
        tool=data.tool,
        arguments=json.dumps(data.arguments),
        facts=data.facts,
        user=data.user,
        tenant=data.tenant,
        at=data.at,
        said=data.said,
        earlier="\n".join(data.earlier),
    )
    draft = await draft_of(request.store, data.source, data.file)
    return await result_of(request.dashboard.sandbox, request.store, draft, trial)


ROUTES: list[ControllerRouterHandler] = [read_live_file, list_examples, check_draft, try_draft]
