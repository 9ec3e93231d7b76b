"""A gateway whose thread is erased while it runs."""

from tests.support.gateways import text_of


async def test_it_makes_no_more_calls_and_says_why(office):
    async with office.client() as client:
        assert not (await client.call_tool("pay", {"amount": 60})).is_error
        assert "Erased 1 thread" in office.cc2("erase", "--thread", "t")

        refused = await client.call_tool("pay", {"amount": 60})

    assert refused.is_error
    assert "was erased" in text_of(refused)
    assert len(office.server.done()) == 1
