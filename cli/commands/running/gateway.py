"""`cc2 gateway`: an MCP server that stands in front of others, and takes each call through the gate."""

import math
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.mcp_servers import ConfigOption, log_to_stderr, named_servers, require_mcp
from cc2.cli.notices import DashboardUrlOption, NoticeOptions, NotifyArgumentsOption, NotifyOption
from cc2.cli.options import StoreOption, open_store
from cc2.cli.output import echo, echo_inert
from cc2.errors import BadInput, Cc2Error
from cc2.webapp.settings import DEFAULT_HOST

if TYPE_CHECKING:
    from cc2.runtime.adapters.mcp.gateway import Gateway, GatewayClient, StdioPipes

_LONGEST_SECONDS = 86_400


def gateway(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The server to start.")] = None,
    config: ConfigOption = None,
    agent: Annotated[str | None, typer.Option(help="The agent that calls. Over HTTP, each key names its own.")] = None,
    thread: Annotated[str | None, typer.Option(help="Over stdio, a thread that outlives this process.")] = None,
    user: Annotated[str | None, typer.Option(help="Over stdio, the user that the calls are for.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Over stdio, the tenant that the calls are for.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve Streamable HTTP, and not stdio. 0 picks a free one.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default=DEFAULT_HOST)] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name to answer to, beside loopback's.")
    ] = None,
    wait: Annotated[
        float, typer.Option(min=0, max=_LONGEST_SECONDS, metavar="SECONDS", help="How long a call waits for a person.")
    ] = 45,
    timeout: Annotated[
        float, typer.Option(min=0.001, max=_LONGEST_SECONDS, metavar="SECONDS", help="How long a tool may take.")
    ] = 600,
    resources: Annotated[bool, typer.Option("--resources", help="Offer resources, which no rule judges.")] = False,
    prompts: Annotated[bool, typer.Option("--prompts", help="Offer prompts, which no rule judges.")] = False,
    store: StoreOption = None,
    notify: NotifyOption = None,
    notify_arguments: NotifyArgumentsOption = False,
    dashboard_url: DashboardUrlOption = None,
) -> None:
    """Stand in front of MCP servers, and judge each call of their tools."""
    import asyncio

    if math.isnan(wait + timeout):
        raise BadInput("--wait and --timeout take a number of seconds")
    if port is None and (host or allow_host):
        raise BadInput("--host and --allow-host need --port")
    if port is None and agent is None:
        raise BadInput("name the --agent that calls over stdio, or give a --port for agents with keys")
    if port is not None and (thread, user, tenant) != (None, None, None):
        raise BadInput("--thread, --user and --tenant are for stdio. Over HTTP, each request's key gives them")
    notices = NoticeOptions(notify, notify_arguments, dashboard_url)
    require_mcp("cc2 gateway")

    from cc2.runtime.adapters.mcp.gateway import Gateway, GatewayClient, GatewayOptions, claim_stdio, start_notes
    from cc2.runtime.registry import Registry

    pipes = claim_stdio() if port is None else None
    log_to_stderr()
    servers = named_servers(command or [], config)
    with open_store(store) as opened, notices.sending(opened):
        registry = Registry(opened)
        made = Gateway(registry, servers, GatewayOptions(wait, timeout, resources, prompts))
        if pipes is None or agent is None:
            asyncio.run(_over_http(made, host or DEFAULT_HOST, port or 0, allow_host or [], agent))
            return
        client = GatewayClient(agent, f"gateway-{token_hex(8)}" if thread is None else thread, user, tenant)
        guard = client.guard(made.guards)
        echo_inert("cc2: " + "\n".join(start_notes(registry, agent, thread)), err=True)
        asyncio.run(_over_stdio(made, client, pipes))
        # Nobody can come back to this process's own thread. If this fails, the guard ends once it has been idle.
        if thread is None:
            try:
                guard.close()
            except Cc2Error as error:
                echo_inert(f"cc2: {error}", err=True)


async def _over_stdio(made: "Gateway", client: "GatewayClient", pipes: "StdioPipes") -> None:
    from cc2.runtime.adapters.mcp.gateway import serve_stdio

    async with made:
        await serve_stdio(made, client, pipes)


async def _over_http(made: "Gateway", host: str, port: int, allowed_hosts: list[str], agent: str | None) -> None:
    from cc2.runtime.adapters.mcp.gateway import HttpGateway
    from cc2.webapp.listening import address_of, listen, serve_app

    with listen(host, port) as listener:
        async with made:
            app = HttpGateway(made, hosts=[host, *allowed_hosts], agent=agent)
            async with app.running():
                echo(f"Gateway: {address_of(host, listener)}{app.path}")
                await serve_app(app, listener, on_stop=made.end_subscriptions)
