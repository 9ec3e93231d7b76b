"""Servers that die, hang or flood, and a store that is down."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp import MCPError

from cc2.runtime.adapters.mcp import message_limits
from cc2.runtime.adapters.mcp.connection import ServerConnection, ServerUnavailable
from cc2.runtime.adapters.mcp.gateway import upstreams
from cc2.runtime.adapters.mcp.servers import read_server
from tests.support.gateways import GatewayProcess, text_of, tool_names
from tests.support.mcp_servers import Unruly
from tests.support.stores import own_postgres


@pytest.fixture
def both(office):
    return {"unruly": office.server.entry, "sound": Unruly(office.folder, "sound", ["other"]).entry}


async def test_a_server_that_dies_is_started_again_and_its_call_is_not_sent_again(office, both):
    async with office.client(both) as client:
        assert "may have taken effect" in text_of(await client.call_tool("crash", {}))
        assert not (await client.call_tool("other", {})).is_error
        assert not (await client.call_tool("pay", {})).is_error
        assert "waits for a person" in text_of(await client.call_tool("crash", {}))
    assert office.server.done() == ["crash", "pay:5"]


async def test_a_tool_that_hangs_is_cancelled_at_its_time_limit(office):
    async with office.client(timeout=0.3) as client:
        assert "timed out after 0.3 s" in text_of(await client.call_tool("hang", {}))
        await office.server.until("cancelled")


@pytest.mark.parametrize("kind", ["noise", "log", "notices", "line"])
async def test_a_server_that_floods_stops_no_other(office, both, kind, monkeypatch):
    monkeypatch.setattr(message_limits, "MAX_MESSAGE_BYTES", 4 << 20)
    async with office.client(both) as client:
        flooding = asyncio.create_task(client.call_tool("flood", {"kind": kind}))
        await office.server.until("flood")
        for _ in range(5):
            assert not (await client.call_tool("other", {})).is_error
        if kind == "line":
            assert "may have taken effect" in text_of(await flooding)
        flooding.cancel()


async def test_an_endless_http_body_is_cut_off(monkeypatch):
    class Endless(BaseHTTPRequestHandler):
        def do_POST(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")
            while True:
                self.wfile.write(b" " * 2**16)

    monkeypatch.setattr(message_limits, "MAX_MESSAGE_BYTES", 1 << 20)
    with HTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        entry = read_server("endless", {"url": f"http://127.0.0.1:{server.server_port}/"})
        with pytest.raises(ServerUnavailable, match="more than 64 MiB"):
            await ServerConnection("endless", entry).__aenter__()
        server.shutdown()


async def test_servers_that_never_start_cost_only_their_own_tools(office, monkeypatch):
    monkeypatch.setattr(upstreams, "START_SECONDS", 0.2)
    monkeypatch.setattr(upstreams, "REFRESH_SECONDS", 0.2)
    silent = Unruly(office.folder, "silent", ["other"], env={"START_SECONDS": "600"})
    servers = {"silent": silent.entry, "absent": {"command": "no-such-program"}, "unruly": office.server.entry}
    async with office.client(servers) as client:
        assert not (await client.call_tool("pay", {})).is_error
        assert "pay" in await tool_names(client)
        refusal = text_of(await client.call_tool("other", {}))
    assert '"silent" is still starting' in refusal
    assert 'could not connect to the MCP server "absent"' in refusal


async def test_with_no_server_up_a_listing_says_why(office):
    async with office.client({"absent": {"command": "no-such-program"}}) as client:
        with pytest.raises(MCPError, match="no-such-program"):
            await client.list_tools()


class TestWithPostgresDown:
    @pytest.fixture
    def database(self):
        with own_postgres() as server:
            yield server

    @pytest.fixture
    def location(self, database):
        return database.url

    async def test_nothing_is_allowed_and_each_caller_is_told_why(self, office, database):
        key = office.key("ana")
        with GatewayProcess(office.folder, office.store, {"unruly": office.server.entry}) as gateway:
            async with office.client() as near, gateway.client(key) as far:
                await far.call_tool("pay", {"amount": 1})
                database.stop()
                try:
                    refusal = await near.call_tool("pay", {"amount": 2})
                    with pytest.raises(MCPError, match="cannot read its store"):
                        await far.call_tool("pay", {"amount": 3})
                    with pytest.raises(MCPError, match="store"):
                        await near.list_tools()
                finally:
                    database.start()
                await far.call_tool("pay", {"amount": 4})
        assert refusal.is_error
        assert "store" in text_of(refusal)
        assert office.server.done() == ["pay:1", "pay:4"]
