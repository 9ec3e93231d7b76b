"""What the gateway offers, and what becomes of a call."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from mcp import MCPError, types

from tests.support.gateways import text_of, tool_names, until
from tests.support.mcp_servers import Till, Unruly

PROTOCOLS = pytest.mark.parametrize("mode", ["auto", "legacy"])


async def test_it_offers_and_runs_only_what_the_live_revision_may_call(office):
    async with office.client() as client:
        assert await tool_names(client) == [
            "pay",
            "wipe",
            "say",
            "refuse",
            "hang",
            "crash",
            "flood",
            "grow",
            "environment",
        ]
        for name in ("hidden", "emit_event", "invented"):
            assert (await client.call_tool(name, {})).is_error
        assert not (await client.call_tool("pay", {"amount": 60})).is_error
        denial = await client.call_tool("pay", {"amount": 60})
        assert denial.is_error
        assert "A hundred is the most." in text_of(denial)

        office.edit("<= 100", "<= 125")
        assert not (await client.call_tool("pay", {"amount": 60})).is_error
        assert text_of(await client.call_tool("pay", {})) == '{"amount": 5}'
        assert (await client.call_tool("pay", {})).is_error

        office.cc2("revoke", "clerk", "--tool", "say")
        assert "say" not in await tool_names(client)
        assert "revoked" in text_of(await client.call_tool("say", {}))
        office.cc2("revoke", "clerk")
        assert await tool_names(client) == []
        assert "revoked" in text_of(await client.call_tool("grow", {}))
    assert office.server.done() == ["pay:60", "pay:60", "pay:5"]
    assert "hidden" in office.cc2("audit", "export")


@pytest.mark.parametrize(
    "program",
    [
        "agent :clerk do\n view tools: [:pay]\nend",
        'scope "/agents" do\n view tools: [:pay]\nend\nagent :clerk do\n view tools: :all\nend',
    ],
)
async def test_a_view_holds_for_an_agent_with_no_capability(office, program):
    office.publish(program)
    async with office.client() as client:
        assert await tool_names(client) == ["pay"]
        assert "`view tools:` leaves out" in text_of(await client.call_tool("wipe", {}))
    assert office.server.done() == []


async def test_a_tool_that_no_rule_could_name_is_not_offered_even_to_an_agent_that_may_call_all(office):
    office.publish("agent :clerk do\n view tools: :all\nend")
    server = Unruly(office.folder, "odd", ["e\u0301", "line\nbreak", "x" * 300, "emit_event", "twice", "twice", "fine"])
    async with office.client({"odd": server.entry}) as client:
        assert await tool_names(client) == ["fine"]
        assert "NFC" in text_of(await client.call_tool("e\u0301", {}))
    assert server.done() == []


@PROTOCOLS
async def test_results_and_errors_pass_unchanged(office, mode):
    picture = {"type": "image", "data": "AAAA", "mimeType": "image/png", "annotations": {"priority": 0.5}}
    results = [
        {"content": []},
        {"content": [{"type": "text", "text": "é\u0301"}]},
        {"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
        {"content": [picture], "structuredContent": {"n": None, "big": 2**70}, "_meta": {"acme/trace": "7"}},
        {"content": [{"type": "text", "text": "no such order"}, picture], "isError": True},
        {"content": [{"type": "text", "text": "the bank timed out"}], "isError": True},
    ]
    async with office.client(mode=mode) as client:
        for result in results:
            got = await client.call_tool("say", {"result": result})
            got.meta = {name: item for name, item in (got.meta or {}).items() if "serverInfo" not in name} or None
            assert got.model_dump() == types.CallToolResult.model_validate(result).model_dump()
        for code in (-32602, 7, -32000):
            error = {"code": code, "message": "no", "data": {"why": [1]}}
            with pytest.raises(MCPError) as raised:
                await client.call_tool("refuse", {"error": error})
            assert raised.value.error.model_dump() == error
    # The timeout, and the code with which a server's own client gives up.
    assert len(set(office.open_calls("settle"))) == 2


async def test_a_result_too_large_to_store_still_reaches_the_client(office):
    async with office.client() as client:
        text = "x" * 700_000
        result = {"content": [{"type": "text", "text": text}], "structuredContent": {"n": 1}}
        assert text_of(await client.call_tool("say", {"result": result})) == text
    large = Unruly(office.folder, "large", ["environment"], env={f"V{n}": "y" * 100_000 for n in range(12)})
    async with office.client({"large": large.entry}) as client:
        assert json.loads(text_of(await client.call_tool("environment", {})))["V11"] == "y" * 100_000


async def test_a_waiting_call_is_held_and_runs_when_it_is_approved_while_others_go_on(office):
    async with office.client(wait=60) as client:
        held = asyncio.create_task(client.call_tool("wipe", {"amount": 1}))
        [step] = await until(office.open_calls)
        assert not (await client.call_tool("pay", {"amount": 2})).is_error
        office.cc2("approve", step, "--set", "amount=3")
        assert (
            text_of(await held) == '{"amount": 3}\nA reviewer edited the arguments of this call: amount was set to 3.'
        )

        held = asyncio.create_task(client.call_tool("wipe", {"amount": 1}))
        office.cc2("deny", *await until(office.open_calls), "--reason", "not today")
        assert "not today" in text_of(await held)
    assert office.server.done() == ["pay:2", "wipe:3"]


async def test_the_same_call_after_an_approval_runs_once_even_in_another_gateway(office):
    async with office.client(wait=0.05) as client:
        answers = [await client.call_tool("wipe", {}) for _ in range(2)]
    [step] = office.open_calls()
    assert all(answer.is_error and step in text_of(answer) for answer in answers)
    assert "cc2 approve" not in text_of(answers[0])
    office.cc2("approve", step)
    async with office.client() as client:
        assert (await client.call_tool("wipe", {"other": "arguments"})).is_error
        answers = await asyncio.gather(*(client.call_tool("wipe", {}) for _ in range(5)))
    assert sorted(answer.is_error for answer in answers) == [False, True, True, True, True]
    assert office.server.done() == ["wipe"]


async def test_a_call_that_the_host_names_is_answered_from_the_store_when_it_is_retried(office):
    result = {"content": [{"type": "text", "text": "a"}], "structuredContent": {"n": 1}}
    async with office.client() as client:
        first, second = [await client.call_tool("say", {"result": result}, meta={"cc2/call-id": "c"}) for _ in "12"]
        assert first == second
        assert "another tool" in text_of(await client.call_tool("pay", {}, meta={"cc2/call-id": "c"}))
        with pytest.raises(MCPError, match="must be a string"):
            await client.call_tool("pay", {}, meta={"cc2/call-id": 1})
    assert office.server.done() == ["say"]


async def test_a_secret_reaches_the_server_and_neither_the_result_nor_the_store(office):
    async with office.client() as client:
        assert json.loads(text_of(await client.call_tool("pay", {"pin": "hunter-22"})))["pin"] == "[redacted]"
    assert "hunter-22" in office.server.heard()
    with closing(sqlite3.connect(office.store)) as database:
        assert "hunter-22" not in "".join(database.iterdump())


async def test_a_limit_holds_under_parallel_calls(office):
    async with office.client() as client:
        await asyncio.gather(*(client.call_tool("pay", {"amount": 30}) for _ in range(20)))
    assert office.server.done() == ["pay:30"] * 3


@PROTOCOLS
async def test_a_cancelled_call_is_cancelled_at_its_server_and_its_repeat_waits(office, mode):
    async with office.client(mode=mode) as client:
        hanging = asyncio.create_task(client.call_tool("hang", {}))
        await office.server.until("hang")
        hanging.cancel()
        await office.server.until("cancelled")
        await until(lambda: office.open_calls("settle"))
        assert "whose outcome is unknown" in text_of(await client.call_tool("hang", {}))
    assert office.server.done() == ["hang", "cancelled"]


async def test_a_held_call_that_is_cancelled_does_not_run_when_it_is_approved(office):
    async with office.client(wait=60) as client:
        held = asyncio.create_task(client.call_tool("wipe", {}))
        [step] = await until(office.open_calls)
        held.cancel()
        await client.call_tool("pay", {})
        office.cc2("approve", step)
        await asyncio.sleep(0.5)
    assert office.server.done() == ["pay:5"]


async def test_an_older_client_hears_of_a_publish_and_of_a_server_s_new_tool(office):
    heard = asyncio.Queue()
    async with office.client(mode="legacy", message_handler=heard.put) as client, asyncio.timeout(60):
        assert client.server_capabilities.tools.list_changed
        await tool_names(client)
        await client.call_tool("grow", {})
        assert isinstance(await heard.get(), types.ToolListChangedNotification)
        assert "grown" in await tool_names(client)
        office.edit(":grown", ":hidden")
        await heard.get()
        assert "hidden" in await tool_names(client)


async def test_a_newer_client_hears_of_a_revocation(office):
    async with office.client() as client, client.listen(tools_list_changed=True) as changes, asyncio.timeout(60):
        await tool_names(client)
        office.cc2("revoke", "clerk", "--tool", "pay")
        await anext(aiter(changes))
        assert "pay" not in await tool_names(client)


async def test_two_servers_with_one_tool_need_a_prefix(office):
    second = Unruly(office.folder, "second", ["pay", "other"])
    async with office.client({"a": office.server.entry, "b": second.entry}) as client:
        assert '"a" and "b" both list it' in text_of(await client.call_tool("pay", {}))
        assert {"pay", "other"} & set(await tool_names(client)) == {"other"}
    async with office.client({"a": office.server.entry, "b": second.entry | {"prefix": "b"}}) as client:
        await client.call_tool("pay", {"amount": 1})
        await client.call_tool("b_pay", {"amount": 2})
    assert (office.server.done(), second.done()) == (["pay:1"], ["pay:2"])


async def test_a_server_of_the_newer_protocol_is_reached_over_http(office):
    office.publish("agent :clerk do\n capability :refund\nend")
    till = Till(office.folder, "streamable-http")
    till.start()
    try:
        async with office.client({"till": till.entry}, mode="auto") as client:
            result = await client.call_tool("refund", {"amount": 4})
            assert (result.structured_content["paid"], await tool_names(client)) == (4, ["refund"])
            assert result.meta[types.SERVER_INFO_META_KEY]["name"] == "cc2"
    finally:
        till.stop()
    assert till.done() == ["4.0"]
