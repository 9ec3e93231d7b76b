"""`AgentResult.text`."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from cc2 import AgentResult
from cc2.langgraph import AgentDefinition
from cc2.testing import TestHarness

ASKED = HumanMessage("the question")
BLOCKS = [{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "the "}, "answer", {"type": "tool_use"}]


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        ([ASKED, AIMessage(BLOCKS)], "the answer"),
        ([ASKED, AIMessage("looking"), ToolMessage("a result", tool_call_id="a"), AIMessage("")], "looking"),
        ([ASKED, AIMessage(""), ToolMessage("a result", tool_call_id="a"), SystemMessage("a note")], None),
        ([ASKED, AIMessage("an earlier turn's"), ASKED, AIMessage([{"type": "thinking", "thinking": "hm"}])], None),
        ([{"role": "user", "content": "the question"}, {"role": "assistant", "content": BLOCKS}], "the answer"),
        ([{"role": "user", "content": "the question"}, {"role": "tool", "content": "a result"}], None),
        ([("user", "the question"), ("assistant", "the answer")], "the answer"),
    ],
)
def test_it_is_what_the_agent_said_in_this_turn(messages, text):
    assert AgentResult(output={"messages": messages}).text == text


@pytest.mark.parametrize(("returned", "text"), [(["the answer"], "the answer"), ([], None), (["the question"], None)])
async def test_a_nodes_bare_text_counts_unless_it_is_the_users(returned, text):
    graph = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": returned}).add_edge(START, "reply")
    async with TestHarness() as harness:
        harness.register_agent(harness.agent(AgentDefinition(name="a", version="1", build=lambda _: graph)))
        assert (await harness.agents.invoke("a", {"messages": "the question"})).text == text
