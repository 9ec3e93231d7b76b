"""Starts `cc2 gateway` as a process, over HTTP or stdio, and connects the official Python client to it."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

GATEWAY = (sys.executable, "-m", "cc2", "gateway")


def config_file(folder, servers):
    (path := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return path


class GatewayProcess:
    """An HTTP gateway in front of `servers`, which are entries of `mcpServers`. Its standard error is in `log`."""

    def __init__(self, folder, store, servers, *flags):
        self._command = [*GATEWAY, "--config", config_file(folder, servers), "--store", store, "--port", "0", *flags]
        self.log = folder / "gateway.log"

    def __enter__(self):
        """It can be entered again after `kill`, and then has another `url`."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log, text=True)
        with self.process.stdout as output:
            self.url = output.readline().removeprefix("Gateway: ").strip()
        assert self.url, self.log.read_text()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @asynccontextmanager
    async def client(self, key, *, thread=None, **options):
        """`mode="legacy"` speaks the older protocol. `call_tool(..., meta={"cc2/call-id": ID})` names a call."""
        headers = {"Authorization": f"Bearer {key}"} | ({} if thread is None else {"Cc2-Thread": thread})
        async with (
            httpx2.AsyncClient(headers=headers, timeout=120) as http,
            Client(streamable_http_client(self.url, http_client=http), **options) as client,
        ):
            yield client


def stdio_gateway(store, *arguments, env=None, log=None, **options):
    """A client that starts a stdio gateway with these arguments when it is entered."""
    command, *words = map(str, (*GATEWAY, "--store", store, *arguments))
    parameters = StdioServerParameters(command=command, args=words, env=env)
    return Client(stdio_client(parameters, log or sys.__stderr__), **options)


def text_of(result):
    return "\n".join(block.text for block in result.content)


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools(cache_mode="bypass")).tools]


async def until(look):
    """What `look` gives, once that is true."""
    async with asyncio.timeout(60):
        while not (found := look()):
            await asyncio.sleep(0.02)
    return found
