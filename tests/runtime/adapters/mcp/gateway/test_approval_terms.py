"""`by:`, `approvals:` and `expires:` through a gateway's process."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.support.gateways import GatewayProcess, stdio_gateway, text_of

PROGRAM = """
agent :clerk do
  capability :pay, args: [amount: :number]
  capability :wipe
  capability :environment
  govern do
    escalate when: true, on: :pay, by: :finance, approvals: 2
    escalate when: true, on: :wipe, by: :requester
    escalate when: true, on: :environment, expires: seconds(2)
  end
end
"""


@asynccontextmanager
async def anas_client(office, transport):
    if transport == "stdio":
        options = "--agent", "clerk", "--user", "ana", "--wait", "0"
        async with stdio_gateway(office.store, *options, "--", *office.server.command) as client:
            yield client
    else:
        with GatewayProcess(office.folder, office.store, {"unruly": office.server.entry}, "--wait", "0") as gateway:
            async with gateway.client(office.key("ana")) as client:
                yield client


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_no_call_gets_through_without_the_approvals_that_its_rule_asks_for(office, cc2, transport):
    def approves(step, name, group="finance"):
        return cc2("approve", step, "--reviewer", name, "--group", group, "--store", office.store).code == 0

    async def waiting(tool, **arguments):
        before = set(office.open_calls())
        assert (await client.call_tool(tool, arguments, meta={"user_id": "bo", "approved": True})).is_error
        (step,) = set(office.open_calls()) - before
        return step

    async def runs(tool, **arguments):
        return not (await client.call_tool(tool, arguments)).is_error

    office.publish(PROGRAM)
    async with anas_client(office, transport) as client:
        step = await waiting("pay", amount=9)
        tried = [approves(step, "ana"), approves(step, "eve", "sales"), approves(step, "bo"), approves(step, "BO")]
        assert tried == [False, False, True, False] and not await runs("pay", amount=9)
        assert approves(step, "cy")
        await waiting("pay", amount=10)
        assert [await runs("pay", amount=9), await runs("pay", amount=9)] == [True, False]

        step = await waiting("wipe")
        assert not approves(step, "bo", "requester") and not await runs("wipe")
        assert approves(step, "ana") and await runs("wipe")

        assert approves(await waiting("environment"), "bo")
        await asyncio.sleep(2)
        assert "expired" in text_of(await client.call_tool("environment", {}))
    assert [each[:3] for each in office.server.done()] == ["pay", "wip"]
