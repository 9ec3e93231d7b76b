"""Runs MCP's conformance suite against the HTTP gateway. Arguments go to the suite, which needs Node.js 22.

The suite cannot send a key, so the gateway is served here with one added to each request.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from cc2 import Harness
from cc2.runtime.access import Role
from cc2.runtime.adapters.mcp.config_file import server_of_command
from cc2.runtime.adapters.mcp.gateway import Gateway, GatewayOptions, HttpGateway
from cc2.runtime.operations import keys
from cc2.webapp.listening import address_of, listen, serve_app

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
REVISIONS = ("2025-11-25", "2026-07-28")


async def main(folder):
    (program := folder / "agents.cc2").write_text("agent :anyone do\n  view tools: :all\nend\n")
    server = server_of_command([sys.executable, str(Path(__file__).with_name("server.py"))])
    options = GatewayOptions(wait=0, timeout=10, resources=True, prompts=True)
    async with Harness(store=folder / "store.db") as harness:
        await harness.publish(program)
        bearer = f"Bearer {keys.add(harness.store, 'suite', Role.AGENT, agent='anyone')}".encode()
        async with Gateway(harness.registry, [server], options) as gateway:
            app = HttpGateway(gateway, hosts=[], agent=None)

            async def with_key(scope, receive, send):
                await app({**scope, "headers": [*scope["headers"], (b"authorization", bearer)]}, receive, send)

            with listen("127.0.0.1", 0) as listener:
                async with app.running():
                    serving = asyncio.create_task(serve_app(with_key, listener, on_stop=gateway.end_subscriptions))
                    command = ["npx", "--yes", SUITE, "server", "--url", address_of("127.0.0.1", listener) + app.path]
                    for arguments in [sys.argv[1:]] if sys.argv[1:] else [["--requirements", one] for one in REVISIONS]:
                        await (await asyncio.create_subprocess_exec(*command, *arguments, cwd=folder)).wait()
                    serving.cancel()
                    await asyncio.wait([serving])


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(Path(scratch)))
