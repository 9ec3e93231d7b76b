"""An agent that brings its checkpointer."""

from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from cc2.langgraph import GraphCache
from tests.runtime.adapters.graphs import hello, script, tool_loop

SECRET = "marker-5f1e0c"


async def test_a_nodes_error_is_masked_and_the_thread_goes_on(harness, tmp_path):
    harness.redactor.add(SECRET)
    script(harness, RuntimeError(f"the key {SECRET} was refused"))
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "own.db")) as saver:
        harness.register_agent(harness.agent(tool_loop(), checkpointer=saver))
        with pytest.raises(RuntimeError):
            await harness.agents.invoke("loop", hello(), thread_id="t")
        result = await harness.agents.invoke("loop", hello(), thread_id="t")

    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"the key [redacted] was refused" in written and SECRET.encode() not in written
    assert [message.content for message in result.messages] == ["hi", "hi", "done"]


async def test_the_one_that_build_compiles_with_is_used_by_each_agent_that_shares_the_graph(harness):
    saver, loop, cache = InMemorySaver(), tool_loop(), GraphCache()
    definition = replace(loop, build=lambda inputs: loop.build(inputs).compile(saver))
    script(harness)

    for thread in ("built", "cached"):
        harness.register_agent(harness.agent(definition, cache=cache))
        await harness.agents.invoke("loop", hello(), thread_id=thread)
        assert saver.get({"configurable": {"thread_id": thread}})["channel_values"]["messages"][-1].content == "done"
