"""An app whose agents delegate. Its model follows a script in its first message, so any process can go on with it."""

import asyncio
import json
import os
from pathlib import Path

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from cc2 import MODEL, Outcome
from cc2.langgraph import AgentDefinition, LangGraphAgent
from cc2.testing import FakeChatModel


def call(tool, **arguments):
    return {"name": tool, "args": arguments}


def script(*turns):
    """Each turn is a call, or a list of calls to make together. The answer is all the results, with | between."""
    return json.dumps([turn if isinstance(turn, list) else [turn] for turn in turns])


def ask(tool, *turns):
    return call(tool, message=script(*turns))


class ScriptedModel(FakeChatModel):
    def _next(self, messages):
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        text, since = messages[start].content, messages[start:]
        if not text.startswith("["):
            return AIMessage(f"heard {text}")
        turns, turn = json.loads(text), sum(isinstance(message, AIMessage) for message in since)
        if turn == len(turns):
            return AIMessage(" | ".join(each.content for each in since if isinstance(each, ToolMessage)) or "nothing")
        if turns[turn][0]["name"] == "crash":
            raise TimeoutError("the model timed out")
        return AIMessage("", tool_calls=[{**each, "id": f"c{turn}{n}"} for n, each in enumerate(turns[turn])])


def _folder():
    return Path(os.environ["OFFICE"])


def effects():
    log = _folder() / "effects"
    return log.read_text().splitlines() if log.exists() else []


def _did(text):
    with (_folder() / "effects").open("a") as log:
        log.write(text + "\n")
    return text


async def refund(amount: int, to: str = "ada"):
    return _did(f"refunded {amount}")


async def lookup(order: str = "A1"):
    _did(f"looked up {order}")
    return {"order": order}


async def slow():
    _did("began")
    while not (_folder() / "go").exists():
        await asyncio.sleep(0.01)
    return "ended"


async def build():
    return _did("built")


async def run_tests():
    _did("tested")
    return Outcome("ran", facts={"green": effects().count("tested") > 1})


async def probe():
    return Outcome(_did("probed"), facts={"fault": False})


async def ship():
    return _did("shipped")


async def login(password: str):
    return _did(f"logged in with {len(password)} characters")


def questioner(version="1"):
    """A graph that asks its user two things in one node."""

    async def node(state, runtime):
        context = runtime.context
        answers = f"{interrupt('size?')} {interrupt('colour?')}"
        return {
            "messages": [AIMessage(f"{answers} for {context.user_id} of {context.tenant_id} on {context.thread_id}")]
        }

    def graph(_):
        return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")

    return LangGraphAgent(AgentDefinition(name="questioner", version=version, build=graph))


def app(harness, version="1"):
    harness.provide(MODEL, ScriptedModel())
    harness.install_tools(refund, lookup, slow, build, run_tests, probe, ship, login)
    harness.register_agent(questioner(version))
