"""LangChain agents, the chat runtime, the OpenAI client and OpenTelemetry."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from cc2.errors import BadInput
from cc2.langgraph import HarnessMiddleware, LangGraphAgent, UngatedCall
from cc2.testing import FakeChatModel, TestHarness
from tests.runtime.adapters.graphs import SHOP, approve, hello, refunding, replies, script, turn

CHAT = SHOP.replace(', runtime: "loop" do', " do\n  OPTIONS")
KEY = "marker-key-5512"


@pytest.fixture
def openai_server():
    """Answers with its `replies` in order: a text, or the arguments of a refund."""

    class Scripted(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append({**body, "key": self.headers["Authorization"]})
            reply = server.replies.pop(0)
            call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": json.dumps(reply)}}
            message = {"content": reply} if isinstance(reply, str) else {"content": None, "tool_calls": [call]}
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"model": body["model"], "choices": [choice]}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def governed(harness, tools, *responses, middleware=HarnessMiddleware, **options):
    model = FakeChatModel(responses=[*responses, "done"])
    agent = create_agent(model, tools, middleware=[middleware()] if middleware else [], **options)
    harness.register_agent(LangGraphAgent.from_graph(agent, name="loop", version="1"))
    return agent, model


@pytest.mark.parametrize("middleware", [HarnessMiddleware, None])
async def test_a_langchain_agent_is_behind_the_gate_its_pin_and_the_inbox(harness, publish, middleware):
    paid = []
    harness.install_tools(refund := refunding(paid))
    calls = turn(*((str(amount), "refund", {"amount": amount}) for amount in (5, 500, -1)))
    governed(harness, [refund], calls, middleware=middleware)
    await publish(harness, SHOP)

    paused = await harness.agents.invoke("shop", hello())
    await publish(harness, SHOP.replace('"1"', '"2"').replace("1_000", "10"))
    await approve(harness, paused.pending[0])
    result = await harness.runs.resume(paused.run_id)

    assert (paid, result.agent_revision, result.text) == ([5, 500], "1", "done")
    assert "args.amount > 0" in replies(result)["-1"].content


async def test_the_model_is_offered_what_the_revision_can_see(harness, publish):
    def delete_everything():
        """Was given to create_agent, and never installed."""
        raise AssertionError

    harness.install_tools(refunding(paid := []))
    calls = turn(("a", "delete_everything", {}), ("b", "refund", {"amount": 5}), ("c", "invented", {}))
    _, model = governed(harness, [delete_everything], calls)
    await publish(harness, SHOP)
    answers = replies(await harness.agents.invoke("shop", hello()))
    assert (model.bound_tools, paid) == (["refund"], [5])
    assert "no tool named" in answers["a"].content and "no tool named" in answers["c"].content


async def test_a_governed_agent_refuses_to_run_on_its_own_or_with_a_providers_tool(harness):
    agent, model = governed(harness, [{"type": "web_search"}])
    with pytest.raises(UngatedCall, match="provider"):
        await agent.ainvoke(hello())
    with pytest.raises(UngatedCall, match="synchronously"):
        agent.invoke(hello())
    with pytest.raises(UngatedCall, match="web_search"):
        await harness.agents.invoke("loop", hello())
    assert model.calls == []


async def test_a_cancelled_langchain_agent_leaves_one_result_for_each_call(harness, publish):
    harness.install_tools(refund := refunding([]))
    calls = turn(("small", "refund", {"amount": 5}), ("large", "refund", {"amount": 500}))
    _, model = governed(harness, [refund], calls, checkpointer=InMemorySaver())
    await publish(harness, SHOP)
    await harness.runs.cancel((await harness.agents.invoke("shop", hello(), thread_id="t")).run_id)
    await harness.agents.invoke("shop", hello(), thread_id="t")
    answers = [(each.tool_call_id, each.status) for each in model.calls[-1] if isinstance(each, ToolMessage)]
    assert sorted(answers) == [("large", "error"), ("small", "success")] and model.calls[-1][-1].content == "hi"


@pytest.mark.parametrize("prompt", ['plugin :prompt, text: "Be brief."', 'metadata prompt: "Be brief."'])
@pytest.mark.parametrize("given", ["hi", {"message": "hi"}, hello()])
async def test_an_agent_with_a_prompt_needs_no_graph(harness, publish, prompt, given):
    model = script(harness, turn(("a", "refund", {"amount": 5})))
    harness.install_tools(refunding(paid := []))
    await publish(harness, CHAT.replace("OPTIONS", f"{prompt}\n  view capabilities: [:model, :tools]"))
    assert ((await harness.agents.invoke("shop", given)).text, paid, model.bound_tools) == ("done", [5], ["refund"])
    assert [(each.type, each.content) for each in model.calls[0]] == [("system", "Be brief."), ("human", "hi")]


async def test_the_chat_runtime_takes_a_scopes_prompt_and_wants_some_input(harness, publish):
    model = script(harness)
    await publish(harness, 'scope "/" do\n plugin :prompt, text: "Shared."\nend\nagent :a, runtime: "chat" do\nend')
    with pytest.raises(BadInput, match="something to answer"):
        await harness.agents.invoke("a", {"order": "A1"})
    await harness.agents.invoke("a", "hi")
    assert model.calls[0][0].content == "Shared."


async def test_the_openai_client_calls_gated_tools_and_a_new_model_reuses_the_graph(openai_server, publish):
    def program(revision, name):
        model = f'plugin :chat_model, model: "{name}", base_url: "{openai_server.url}", api_key: secret("KEY")'
        return CHAT.replace("OPTIONS", f'{model}\n  plugin :prompt, text: "Help."').replace('"1"', f'"{revision}"')

    openai_server.replies += [{"amount": 5000}, {"amount": 50}, "Refunded.", "Hello."]
    async with TestHarness(secrets={"KEY": KEY}) as harness:
        harness.install_tools(refunding(paid := []))
        await publish(harness, program(1, "small"))
        first = await harness.agents.invoke("shop", "refund me")
        await publish(harness, program(2, "openai:large"))
        second = await harness.agents.invoke("shop", "hi")

        assert (first.text, second.text, paid) == ("Refunded.", "Hello.", [50])
        assert first.generation_id != second.generation_id and len(harness.telemetry.named("graph.compile")) == 1
    requests = openai_server.requests
    assert [(each["model"], each["key"]) for each in requests[2:]] == [
        ("small", f"Bearer {KEY}"),
        ("large", f"Bearer {KEY}"),
    ]
    assert requests[0]["tools"][0]["function"]["parameters"]["required"] == ["amount"]
    assert "total(:refund, :amount)" in requests[1]["messages"][-1]["content"]


async def test_an_address_in_a_file_is_not_sent_the_environments_key(harness, openai_server, publish, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    openai_server.replies.append("Hello.")
    model = f'plugin :chat_model, model: "llama3:8b", base_url: "{openai_server.url}"'
    await publish(harness, f'agent :a, runtime: "chat" do\n {model}\nend')
    await harness.agents.invoke("a", "hi")
    assert (openai_server.requests[0]["model"], openai_server.requests[0]["key"]) == ("llama3:8b", "Bearer none")
