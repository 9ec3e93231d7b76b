"""The drill of `make faults` that kills an MCP server."""

from tests.production.faults import mcp_restarts


async def test_the_drill_finds_no_fault(store_url, tmp_path):
    found = await mcp_restarts.drill(store_url, tmp_path)
    assert {check: faults for check, faults in found.items() if faults} == {}
