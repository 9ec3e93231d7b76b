"""Retiring, rolling back and revoking, each behind a page that shows what it would touch."""

from typing import Any

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery

from cc2.runtime.access import Role
from cc2.runtime.views import consequences

from ..actions import Lift, Retire, Revoke, RollBack
from ..http import Html, RequestContext, Text, for_both_kinds, kind_in, needs
from ..presentation import link
from .forms import Confirmation, Form


def _retiring(request: RequestContext, name: str) -> Confirmation:
    kind = kind_in(request)
    return Confirmation(
        request,
        verb="Retire",
        subject=name,
        about=f"The {kind} takes no new runs. Those that have started go on.",
        back=link(f"{kind}s", name),
        preview=lambda: consequences.of_retiring(request.registry, kind, name),
    )


@get("/{name:str}/retire", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_retire(request: RequestContext, name: FromPath[str]) -> Html:
    return _retiring(request, name).ask()


@post("/{name:str}/retire", sync_to_thread=True)
def retire(request: RequestContext, name: FromPath[str], data: Form) -> Response[Any]:
    return _retiring(request, name).perform(Retire, name, data, with_coalitions=bool(data.get("with_coalitions")))


def _rolling_back(request: RequestContext, name: str, revision: str) -> Confirmation:
    kind = kind_in(request)
    return Confirmation(
        request,
        verb="Roll back",
        subject=f"{name} to revision {revision}",
        back=link(f"{kind}s", name),
        preview=lambda: request.dashboard.solve(consequences.of_rolling_back, request.registry, kind, name, revision),
    )


@get("/{name:str}/rollback", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_roll_back(request: RequestContext, name: FromPath[str], revision: FromQuery[str]) -> Html:
    return _rolling_back(request, name, revision).ask()


@post("/{name:str}/rollback", sync_to_thread=True)
def roll_back(request: RequestContext, name: FromPath[str], revision: FromQuery[str], data: Form) -> Response[Any]:
    return _rolling_back(request, name, revision).perform(RollBack, name, data, revision=revision)


def _revoking(request: RequestContext, name: str, tool: str) -> Confirmation:
    """An empty `tool` is the whole agent."""

    def preview() -> consequences.Consequences:
        with request.store.read() as tx:
            return consequences.of_revoking(tx, request.registry, name)

    def subject_of(chosen: str) -> str:
        return f"{name}'s tool {chosen}" if chosen else f"{name} entirely"

    choice: dict[str, Any] = {"subject": subject_of(tool), "tool": tool, "subject_of": subject_of}
    return Confirmation(request, verb="Revoke", back=link("agents", name), preview=preview, **choice)


@get("/agents/{name:str}/revoke", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_revoke(request: RequestContext, name: FromPath[str], tool: Text = None) -> Html:
    return _revoking(request, name, tool or "").ask()


@post("/agents/{name:str}/revoke", sync_to_thread=True)
def revoke(request: RequestContext, name: FromPath[str], data: Form, tool: Text = None) -> Response[Any]:
    chosen = data.get("tool", tool or "")
    return _revoking(request, name, chosen).perform(Revoke, name, data, tool=chosen)


def _lifting(request: RequestContext, name: str, tool: str | None) -> Confirmation:
    def preview() -> consequences.Consequences:
        with request.store.read() as tx:
            return consequences.of_lifting(tx, request.registry, name, tool)

    subject = f"the revocation of {name}'s tool {tool}" if tool else f"the revocation of {name}"
    return Confirmation(request, verb="Lift", subject=subject, back=link("agents", name), preview=preview)


@get("/agents/{name:str}/lift", sync_to_thread=True, opt=needs(Role.OPERATOR))
def ask_to_lift(request: RequestContext, name: FromPath[str], tool: Text = None) -> Html:
    return _lifting(request, name, tool).ask()


@post("/agents/{name:str}/lift", sync_to_thread=True)
def lift(request: RequestContext, name: FromPath[str], data: Form, tool: Text = None) -> Response[Any]:
    return _lifting(request, name, tool).perform(Lift, name, data, tool=tool or "")


ROUTES = (*for_both_kinds(ask_to_retire, retire, ask_to_roll_back, roll_back), ask_to_revoke, revoke, ask_to_lift, lift)
