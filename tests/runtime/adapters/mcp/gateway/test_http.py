"""`cc2 gateway --port`: keys, threads, and what it turns away."""

import asyncio

import httpx2
import pytest
from mcp import MCPError

from tests.support.gateways import GatewayProcess, text_of, tool_names, until
from tests.webapp.servers import Server

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}


@pytest.fixture
def gateway(office):
    servers = {"unruly": office.server.entry}
    with GatewayProcess(office.folder, office.store, servers, "--allow-host", "cc2.example") as started:
        yield started
    assert started.process.returncode == 0
    assert "Traceback" not in started.log.read_text()


def test_a_request_needs_an_agent_s_key_a_known_host_and_a_sound_body(office, gateway):
    ana, bo, old = map(office.key, ("ana", "bo", "old"))
    person = office.cc2("keys", "add", "olga", "--role", "operator")
    office.cc2("keys", "revoke", "old")

    def post(key=ana, content=None, **headers):
        headers |= {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {key}"} if key else {}
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = httpx2.post(gateway.url, headers=named, **({"content": content} if content else {"json": INITIALIZE}))
        return (
            answer.headers["mcp-session-id"]
            if answer.is_success
            else (answer.status_code, answer.json()["error"]["code"])
        )

    assert [post(key) for key in (None, "wrong", old, ana[:-8] + "0" * 8)] == [(401, -32600)] * 4
    assert post(person) == post(Origin="https://evil.example") == post(Origin="null") == (403, -32600)
    assert post(Host="evil.example") == (421, -32600)
    assert post(Cc2_Thread="x" * 300) == (400, -32600)
    for version in ("2025-06-18", "2026-07-28"):
        assert post(content=b"{", MCP_Protocol_Version=version) == (400, -32700)
        assert post(content=b"[1]", MCP_Protocol_Version=version)[0] == 400
    assert post(content=b" " * (5 << 20)) == post(content=iter([b" " * (1 << 20)] * 5)) == (413, -32600)
    session = post(Host="cc2.example", Origin="https://cc2.example")
    assert post(bo, Mcp_Session_Id=session) == (404, -32600)


async def test_a_key_gives_the_agent_the_user_the_tenant_and_threads_of_its_own(office, gateway):
    office.publish("""
        agent :clerk do
          capability :pay, times: 1
          capability :environment, requires: user == "ana" and tenant == "acme"
        end
        agent :intern do
          capability :grow
        end
    """)
    ana, bo, ines = office.key("ana", "--tenant", "acme"), office.key("bo"), office.key("ines", agent="intern")

    async def allowed(key, tool="pay", **options):
        async with gateway.client(key, **options) as client:
            return not (await client.call_tool(tool, {"user": "ana"}, meta={"Cc2-Thread": "fresh"})).is_error

    assert [await allowed(ana), await allowed(ana, mode="legacy"), await allowed(bo)] == [True, False, True]
    assert [await allowed(key, thread="chat") for key in (ana, bo, ana)] == [True, True, False]
    assert [await allowed(key, "environment") for key in (ana, bo, ines)] == [True, False, False]
    async with gateway.client(ines, mode="legacy") as client:
        assert await tool_names(client) == ["grow"]
    assert "cc2_" not in office.server.heard()


async def test_a_key_works_on_the_gateway_or_on_the_routes_and_never_on_both(office, gateway):
    def on_gateway(key):
        headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {key}"}
        return httpx2.post(gateway.url, headers=headers, json=INITIALIZE, timeout=60)

    def on_routes(key, route="calls"):
        with server.client(authorization=f"Bearer {key}") as client:
            return client.post(f"/api/{route}", json={"tool": "pay", "arguments": {"amount": 1}})

    ana, bo = office.key("ana"), office.key("bo")
    cy, di = office.key("cy", "--for", "gateway"), office.key("di", "--for", "http")
    with Server(office.store) as server:
        assert on_gateway(ana).is_success and on_routes(bo).is_success
        for key in (ana, cy):
            for answer in (on_routes(key, route) for route in ("calls", "calls/call_1/result", "runs")):
                assert answer.status_code == 403 and "bound to the gateway" in answer.text
            assert on_gateway(key).is_success
        for key in (bo, di):
            assert (answer := on_gateway(key)).status_code == 403 and "bound to the HTTP routes" in answer.text
            assert on_routes(key).is_success
        for key in (office.key(f"racer {number}") for number in range(5)):
            answers = await asyncio.gather(*(asyncio.to_thread(use, key) for use in (on_gateway, on_routes)))
            assert sorted(each.status_code for each in answers) == [200, 403]
    assert "clerk (gateway)" in office.cc2("keys", "list")


async def test_a_key_that_is_revoked_while_its_call_waits_runs_nothing(office, gateway):
    async with gateway.client(office.key("ana")) as client:
        held = asyncio.create_task(client.call_tool("wipe", {}))
        [step] = await until(office.open_calls)
        office.cc2("keys", "revoke", "ana")
        office.cc2("approve", step)
        assert "no longer in force" in text_of(await held)
        with pytest.raises(MCPError, match="key that is in force"):
            await client.call_tool("pay", {})
    assert office.server.done() == []


async def test_a_cancellation_reaches_the_server_in_both_protocols(office, gateway):
    key = office.key("ana")
    for count, mode in enumerate(("auto", "legacy"), 1):
        async with gateway.client(key, thread=mode, mode=mode) as client:
            hanging = asyncio.create_task(client.call_tool("hang", {}))
            await until(lambda count=count: office.server.done().count("hang") == count)
            hanging.cancel()
            await until(lambda count=count: office.server.done().count("cancelled") == count)
