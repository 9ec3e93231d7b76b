"""The listings of docs/guard.md, on the real libraries. Only the model's side of OpenAI's API is scripted."""

import asyncio
import json

import agents
import httpx2
import openai
import pytest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.manual.pages import listings
from tests.runtime.guards.conftest import until


class ScriptedModel:
    """Asks for these refunds at once, and then answers with what the tools have told it."""

    def __init__(self, *refunds):
        self._refunds = refunds
        self._options = {"api_key": "unused", "base_url": "http://model.invalid/v1", "max_retries": 0}

    def client(self):
        return openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(self._reply)), **self._options)

    def async_client(self):
        transport = httpx2.MockTransport(self._reply)
        return openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=transport), **self._options)

    def _reply(self, request):
        asked = json.loads(request.content)
        (tool,) = asked["tools"]
        assert (tool["function"]["name"], list(tool["function"]["parameters"]["properties"])) == (
            "refund",
            ["order", "amount"],
        )
        if results := [each["content"] for each in asked["messages"] if each["role"] == "tool"]:
            message = {"content": json.dumps(results)}
        else:
            arguments = (json.dumps({"order": order, "amount": amount}) for order, amount in self._refunds)
            calls = [
                {"id": f"call_{number}", "type": "function", "function": {"name": "refund", "arguments": text}}
                for number, text in enumerate(arguments)
            ]
            message = {"tool_calls": calls}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        body = {"id": "reply", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}
        return httpx2.Response(200, json=body)


TURNS = {
    "pydantic_ai": lambda page, model, *rest: page["pydantic_ai_turn"](
        OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=model.async_client())), *rest
    ),
    "agents_sdk": lambda page, model, *rest: page["agents_sdk_turn"](
        agents.OpenAIChatCompletionsModel("scripted", model.async_client()), *rest
    ),
    "openai": lambda page, model, *rest: asyncio.to_thread(page["openai_turn"], model.client(), "scripted", *rest),
}


@pytest.fixture
def page(cc2, tmp_path, monkeypatch, capsys):
    """The names that the page's listings define, once they have run."""
    monkeypatch.chdir(tmp_path)
    agents.set_tracing_disabled(True)
    (tmp_path / "support.cc2").write_text(*listings("guard.md", "elixir"))
    assert cc2("publish", "support.cc2", "--store", "store.db").code == 0
    names = {}
    exec("\n".join(listings("guard.md", "python")), names)
    assert "refunded 50 on A1" in capsys.readouterr().out
    yield names
    names["harness"].run_sync(names["harness"].stop())


def test_the_first_listing_is_allowed_denied_and_escalated(page, cc2):
    listed = json.loads(cc2("runs", page["guard"].run_id, "--json", "--store", "store.db").out)
    assert [step["state"] for step in listed["steps"]] == ["returned", "denied", "waiting"]
    assert cc2("audit", "verify", "--replay", "--store", "store.db").code == 0


@pytest.mark.parametrize("library", TURNS)
async def test_a_recipe_tells_the_model_of_denials_and_waits_for_approvals(page, library):
    runs = page["harness"].runs
    await runs.deny((await runs.pending())[0])

    async def turn(wait, *refunds):
        return json.loads(await TURNS[library](page, ScriptedModel(*refunds), "chat", "Refund A1, please.", wait))

    allowed, denied, waits = await turn(0, ("A1", 50), ("B2", 50), ("A1", 300))
    assert (allowed, "is denied" in denied, "waits for a person" in waits) == ("refunded 50 on A1", True, True)

    await runs.approve(*await runs.pending())
    assert await turn(0, ("A1", 300)) == ["refunded 300 on A1"]

    held = asyncio.create_task(turn(30, ("A1", 400)))
    await runs.approve(*await until(runs.pending), arguments={"order": "A1", "amount": 250})
    assert (await held)[0].endswith("refunded 250 on A1")
