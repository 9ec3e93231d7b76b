"""An MCP server's tools under the gate: their arguments, results and names."""

import os
import re

import pytest
from langchain.agents import create_agent

from cc2.errors import Refused
from cc2.langgraph import HarnessMiddleware, LangGraphAgent
from cc2.testing import FakeChatModel, TestHarness
from tests.runtime.adapters.graphs import SHOP, hello, replies, script, tool_loop, turn
from tests.support.mcp_servers import Till


@pytest.fixture
def till(harness, tmp_path):
    harness.provide("mcp_servers", {"till": (server := Till(tmp_path)).entry})
    return server


def agent(*lines, options="", runtime="chat"):
    plugin = f'plugin :mcp, server: "till"{options}'
    return "\n".join([f'agent :a, runtime: "{runtime}" do', plugin, "view tools: :all", *lines, "end"])


async def test_the_tools_are_gated_and_the_process_ends_with_its_plugin(publish, tmp_path):
    till = Till(tmp_path)
    behavior = "behavior :twice do\n sequence do\n refund(amount: 7)\n refund(amount: result.paid)\n end\n end"
    calls = [{"amount": 5}, {"amount": -1}, {}, {"amount": 13}]
    async with TestHarness() as harness:
        harness.provide("mcp_servers", {"till": till.entry})
        script(harness, turn(*((str(index), "refund", args) for index, args in enumerate(calls))))
        harness.register_agent(harness.agent(tool_loop()))
        await publish(harness, SHOP.replace("  govern", f'  plugin :mcp, server: "till"\n  {behavior}\n  govern'))

        answers = list(replies(await harness.agents.invoke("shop", hello())).values())
        assert [each.status for each in answers] == ["success", *["error"] * 3]
        assert "5000" in answers[2].text.replace("_", "") and "unlucky" in answers[3].text
        result = await harness.agents.invoke("shop", {}, event="twice")
        assert till.done() == ["5.0", "7.0", "7.0"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(result.output["result"]["pid"]), 0)


async def test_arguments_that_do_not_fit_the_schema_are_denied_before_they_are_charged(harness, publish, till):
    calls = [("text", "refund", {"amount": "5"}), ("missing", "files.read", {})]
    script(harness, turn(*calls), turn(("good", "refund", {"amount": 1})))
    await publish(harness, agent("capability :refund, times: 1"))
    answers = replies(await harness.agents.invoke("a", "go"))
    assert 'amount must fit {"type":"number"}' in answers["text"].text
    assert "'path' is a required property" in answers["missing"].text
    assert till.done() == ["1.0"]


@pytest.mark.parametrize("runtime", ["chat", "langchain"])
async def test_any_argument_name_is_judged_and_sent(harness, publish, till, runtime):
    others = {name: name for name in ("config", "self", "run_manager", "callbacks")}
    model = script(harness, turn(*((name, "deploy", {"runtime": name, **others}) for name in ("node", "java"))))
    graph = create_agent(model, [], middleware=[HarnessMiddleware()])
    harness.register_agent(LangGraphAgent.from_graph(graph, name="langchain", version="1"))
    rules = 'capability :deploy\ngovern do\nhard args.runtime == "node", on: :deploy\nend'
    await publish(harness, agent(rules, runtime=runtime))
    answers = replies(await harness.agents.invoke("a", hello()))
    assert (answers["node"].text, answers["java"].status) == ("node config self run_manager callbacks", "error")


async def test_every_kind_of_content_reaches_the_model(harness, publish, till):
    script(harness, turn(("1", "media", {})))
    await publish(harness, agent())
    assert replies(await harness.agents.invoke("a", "go"))["1"].content == [
        {"type": "text", "text": "said"},
        {"type": "file", "base64": "AAAA", "mime_type": "audio/wav"},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "text", "text": "notes: file:///notes.txt"},
        {"type": "file", "base64": "AAAA", "mime_type": "application/octet-stream"},
    ]


async def test_a_model_is_offered_names_that_providers_accept_and_rules_keep_the_servers(harness, publish, till):
    rules = """
      capability :"files.read", args: [path: :string, token: :secret]
      govern do
        hard args.path == "a", on: :"files.read"
      end"""
    model = script(harness)
    await publish(harness, agent(rules))
    await harness.agents.invoke("a", "go")
    names = model.bound_tools
    assert len(set(names)) == 8 and all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name) for name in names)

    [dotted] = [name for name in names if name.startswith("files_read_")]
    [long] = [name for name in names if "long" in name]
    calls = [
        ("allowed", dotted, {"path": "a", "token": "marker-77120"}),
        ("denied", dotted, {"path": "b"}),
        ("denied by its own name", "files.read", {"path": "b"}),
        ("other", "files_read", {}),
        ("long", long, {}),
    ]
    model.responses, model.calls = FakeChatModel(responses=[turn(*calls), "done"]).responses, []
    answers = replies(result := await harness.agents.invoke("a", "go"))
    assert [answers[name].text for name in ("allowed", "other", "long")] == ["text of a", "the other one", "long"]
    assert "args.path" in answers["denied"].text and "args.path" in answers["denied by its own name"].text
    assert till.done() == ["a"] and "marker-77120" not in repr(await harness.runs.steps(result.run_id))


async def test_a_rule_on_the_offered_name_is_refused(harness, publish, till):
    script(harness)
    with pytest.raises(Refused, match="only what a model calls the tool eu"):
        await publish(harness, agent("capability :eu_refund, times: 0", options=', prefix: "eu."'))


async def test_a_prefix_lets_two_servers_have_tools_of_one_name(harness, publish, till):
    script(harness, turn(("1", "eu_refund", {"amount": 1}), ("2", "us-refund", {"amount": 2})))
    second = 'plugin :mcp, as: :second, server: "till", prefix: "us-"'
    rules = 'capability :"us-refund"\ngovern do\nhard args.amount < 2, on: :"us-refund"\nend'
    await publish(harness, agent(second, rules, options=', prefix: "eu"'))
    await harness.agents.invoke("a", "go")
    assert till.done() == ["1.0"]


@pytest.mark.parametrize(
    ("options", "words"), [('command: "touch", args: ["made"]', "no option args"), ('server: "till"', "no MCP server")]
)
async def test_a_file_cannot_say_how_to_start_a_server(harness, publish, options, words):
    with pytest.raises(Refused, match=words):
        await publish(harness, f"agent :a do\n plugin :mcp, {options}\nend")


async def test_a_call_that_the_server_reports_as_an_error_counts_as_raised(harness, publish, till):
    script(harness, *(turn((str(amount), "refund", {"amount": amount})) for amount in (13, 1, 2)))
    rules = [
        "hard args.amount != 1 or length(history(:refund)) == 0, on: :refund",
        "hard args.amount != 2 or not called(:refund, where: it.args.amount == 13), on: :refund",
    ]
    await publish(harness, agent("capability :refund", "govern do", *rules, "end"))
    answers = replies(await harness.agents.invoke("a", "go"))
    assert till.done() == ["1.0"] and "a call that failed" in answers["2"].text
