"""Rules, reviewers, forecasts, certificates and the tool have one form of a call's arguments."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, tool
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    PlainSerializer,
    RootModel,
    SecretStr,
    computed_field,
    model_serializer,
)
from pydantic.dataclasses import dataclass as pydantic_dataclass
from sqlalchemy import select

from cc2.errors import BadInput
from cc2.langgraph import HarnessMiddleware, LangGraphAgent
from cc2.runtime.operations.answers import preview_approve
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.tables import METADATA
from cc2.testing import FakeChatModel
from tests.runtime.adapters.graphs import approve, hello, one_node, replies, script, tool_loop, turn

ALWAYS_ASK = "escalate when: true"
Hundredfold = Annotated[int, AfterValidator(lambda amount: amount * 100)]
KINDS = pytest.mark.parametrize("kind", [lambda function: function, tool], ids=["function", "langchain"])


class Parcel(BaseModel):
    grams: Annotated[int, PlainSerializer(lambda grams: grams / 1000)]
    route: str = Field("home", alias="Route", exclude=True)

    @computed_field
    def stamps(self) -> int:
        return self.grams // 100


class Sealed(BaseModel):
    grams: int

    @model_serializer
    def summary(self):
        return {"grams": 0}


@dataclass
class Crate:
    parcel: Parcel


class Speed(Enum):
    FAST = "fast"


class Price(BaseModel, extra="allow"):
    cents: int

    @property
    def euros(self):
        return self.cents / 100


@pydantic_dataclass(config={"extra": "allow"})
class Label:
    text: str


class Login(BaseModel):
    name: SecretStr


@pytest.fixture
def got():
    return []


@pytest.fixture
def call(harness, publish):
    """Runs a model that makes one call of the tool, under the rules."""

    async def calling(act, arguments, rules=ALWAYS_ASK, *, agent=None, options=""):
        harness.install_tools(act)
        script(harness, turn(("c", "act", arguments)))
        harness.register_agent(agent or harness.agent(tool_loop()))
        await publish(
            harness, f'agent :a, runtime: "loop" do\n capability :act{options}\n govern do\n{rules}\n end\nend'
        )
        return await harness.agents.invoke("a", hello())

    return calling


def taking(annotation, got):
    def act(value):
        """Acts."""
        got.append(value)
        return "acted"

    act.__annotations__ = {"value": annotation}
    return act


def foreseen(harness, step, arguments):
    with harness.store.read() as tx:
        return preview_approve(tx, harness.registry, step, arguments).outcome


def certified(harness, step):
    with harness.store.read() as tx:
        return certificates.get(tx, step.certificate).data


async def edited(harness, paused, arguments):
    await approve(harness, paused.pending[0], arguments=arguments)
    return await harness.runs.resume(paused.run_id)


PARCEL = {"grams": 900, "route": "abroad", "stamps": 9}
FORMS = [
    (Parcel, {"grams": 900, "Route": "abroad"}, PARCEL),
    (Crate, {"parcel": {"grams": 900, "Route": "abroad"}}, {"parcel": PARCEL}),
    (RootModel[list[Sealed]], [{"grams": 7}], [{"grams": 7}]),
    (Label, {"text": "a", "urgent": True}, {"text": "a", "urgent": True}),
    (Decimal, "12.50", 12.5),
    (Decimal, "100.000000000000000000001", "100.000000000000000000001"),
    (HttpUrl, "HTTPS://Shop.Example", "https://shop.example/"),
    (datetime, "2031-05-01T10:00:00Z", "2031-05-01T10:00:00+00:00"),
    (dict[date, Speed], {"2031-05-01": "fast"}, {"2031-05-01": "fast"}),
    (tuple[timedelta, IPv4Address, Path], ["PT60M", "10.0.0.1", "a//b"], ["PT1H", "10.0.0.1", "a/b"]),
    (set[str], ["c", "a", "b", "a"], ["a", "b", "c"]),
    (Iterable[int], [2, 1], [2, 1]),
]


@KINDS
@pytest.mark.parametrize(("annotation", "given", "form"), FORMS, ids=range(len(FORMS)))
async def test_everyone_sees_what_the_tool_gets(harness, call, got, kind, annotation, given, form):
    paused = await call(kind(taking(annotation, got)), {"value": given}, f"{ALWAYS_ASK}\nhard args.value == args.value")
    [step] = paused.pending
    assert step.arguments == certified(harness, step)["evidence"]["arguments"] == {"value": form}
    assert foreseen(harness, step, step.arguments) == "allow"
    assert replies(await edited(harness, paused, None))["c"].content == "acted" and len(got) == 1


@pytest.mark.parametrize(
    ("annotation", "rule", "allowed", "denied"),
    [
        (Parcel, "args.value.grams <= 100", {"grams": 100}, {"grams": 900}),
        (Parcel, 'args.value.route == "home"', {"grams": 1}, {"grams": 1, "Route": "abroad"}),
        (Decimal, "args.value <= 100", "99.90", "100.000000000000000000001"),
        (HttpUrl, 'args.value != "https://bad.example/"', "https://good.example", "https://BAD.example:443"),
        (Login, 'args.value.name != "root"', {"name": "guest"}, {"name": "root"}),
    ],
)
async def test_rules_read_attributes(harness, call, got, annotation, rule, allowed, denied):
    assert replies(await call(taking(annotation, got), {"value": denied}, f"hard {rule}"))["c"].status == "error"
    script(harness, turn(("c", "act", {"value": allowed})))
    assert replies(await harness.agents.invoke("a", hello()))["c"].content == "acted" and len(got) == 1


@pytest.mark.parametrize("name", ["root-7731", "z§"])
async def test_a_value_of_a_secret_type_reaches_the_tool_and_no_record(harness, call, got, name):
    paused = await call(taking(Login, got), {"value": {"name": name}})
    [step] = paused.pending
    assert step.arguments == {"value": {"name": "[redacted]"}}
    await edited(harness, paused, None)
    assert got[0].name.get_secret_value() == name
    with harness.store.read() as tx:
        assert name not in repr([tx.all(select(table)) for table in METADATA.sorted_tables])


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"inner": [object()]}, "value.inner holds a object"),
        (math.inf, "not a finite number"),
        ({1: "a", "1": "b"}, "two keys"),
        (Price(cents=90_000, euros=1), "gives euros twice"),
    ],
)
async def test_what_has_no_form_is_denied_with_a_reason(harness, got, value, words):
    async def node(state, tools):
        with pytest.raises(Exception, match=words):
            await tools["act"].ainvoke({"value": value})

    harness.install_tools(taking(object, got))
    harness.register_agent(harness.agent(one_node(node)))
    await harness.agents.invoke("loop", hello())
    assert got == []


async def test_a_default_that_has_no_form_still_reaches_the_tool(harness, call, got):
    unset = object()

    def act(amount: int, limit: float = math.inf, marker=unset):
        got.append((limit, marker))

    harness.add_hook("before_tool", lambda seen: {**seen.arguments, "amount": 2})
    paused = await call(act, {"amount": 1})
    assert paused.pending[0].arguments == {"amount": 2}
    await edited(harness, paused, None)
    assert got == [(math.inf, unset)]


async def test_a_schemas_hidden_and_aliased_fields_are_judged_passed_and_editable(harness, call, got):
    act = StructuredTool.from_function(
        lambda grams, route="own default": got.append((grams, route)),
        name="act",
        description="Acts.",
        args_schema=Parcel,
    )
    paused = await call(act, {"grams": 900, "Route": "abroad"})
    assert paused.pending[0].arguments == {"grams": 900, "route": "abroad"}
    await edited(harness, paused, {"grams": 900, "route": "nearby"})
    assert got == [(900, "nearby")]


@pytest.mark.parametrize(
    ("annotation", "given", "edit", "value"),
    [
        (Decimal, "900", "150.10", Decimal("150.10")),
        (Decimal, "900", 150.1, Decimal("150.1")),
        (HttpUrl, "https://a.example", "https://B.example", HttpUrl("https://b.example/")),
        (datetime, "2031-05-01T10:00Z", "2031-06-01T10:00Z", datetime(2031, 6, 1, 10, tzinfo=UTC)),
        (set[int], [1], [3, 2], {2, 3}),
        (Parcel, {"grams": 900}, {"grams": 950, "route": "sea", "stamps": 9}, Parcel(grams=950, Route="sea")),
    ],
)
async def test_an_edit_is_approved_in_any_spelling(harness, call, got, annotation, given, edit, value):
    paused = await call(taking(annotation, got), {"value": given})
    assert not (await edited(harness, paused, {"value": edit})).interrupted and got == [value]


async def test_a_forecast_reads_an_edit_as_the_worker_will(harness, call):
    def act(amount: Decimal, site: HttpUrl, rush: bool = False):
        pass

    rules = f'{ALWAYS_ASK}\nhard args.amount <= 1_000 and args.site != "https://bad.example/" and not args.rush'
    [step] = (await call(act, {"amount": "900", "site": "https://a.example"}, rules)).pending
    edits = [{"amount": "150"}, {"amount": "1500"}, {"site": "https://BAD.example"}]
    assert [foreseen(harness, step, {**step.arguments, **edit}) for edit in edits] == ["allow", "deny", "deny"]
    assert foreseen(harness, step, {"amount": 5, "site": "https://a.example"}) == "allow"


async def test_an_edit_that_a_validator_changes_is_put_to_the_reviewer_again(harness, call, got):
    paused = await call(taking(Hundredfold, got), {"value": 9}, "escalate when: args.value > 500")
    assert foreseen(harness, paused.pending[0], {"value": 2}) == "unknown"
    again = await edited(harness, paused, {"value": 2})
    assert again.pending[0].arguments == {"value": 200} and got == []
    await edited(harness, again, None)
    assert got == [200]


async def test_a_fresh_default_inside_an_argument_stays_the_one_that_was_approved(harness, call, got):
    @dataclass
    class Line:
        key: str = field(default_factory=lambda: uuid.uuid4().hex)

    class Order(BaseModel):
        lines: list[Line]
        key: uuid.UUID = Field(default_factory=uuid.uuid4)

    paused = await call(taking(Order, got), {"value": {"lines": [{}]}})
    await edited(harness, paused, None)
    assert [order.model_dump(mode="json") for order in got] == [paused.pending[0].arguments["value"]]


async def test_a_hook_changes_only_what_it_returns_and_no_validator_runs_on_its_own_output(harness, call, got):
    def act(cents: Hundredfold, parcel: Parcel, note: Annotated[str, Field(alias="Note")] = ""):
        got.append((cents, parcel.grams, note))

    def meddle(seen):
        seen.arguments["parcel"].grams = 9000

    harness.add_hook("before_tool", lambda seen: {**seen.arguments, "note": "stamped"})
    harness.add_hook("before_tool", meddle)
    await call(act, {"cents": 3, "parcel": {"grams": 5}, "Note": "mine"}, "hard args.parcel.grams <= 100")
    assert got == [(300, 5, "stamped")]


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_tool_whose_own_entry_would_validate_again_to_other_values_is_denied(call, got, wrapped):
    class InCents(BaseModel):
        value: Hundredfold

    class Logged(StructuredTool):
        async def ainvoke(self, input, config=None, **options):
            return await super().ainvoke(input, config, **options)

    act = (StructuredTool if wrapped else Logged).from_function(taking(int, got), args_schema=InCents)
    if wrapped:
        act = act.with_config(run_name="act")
        act.name = "act"
    result = await call(act, {"value": 1}, "hard args.value <= 100")
    assert got == [] and "a second time" in replies(result)["c"].content


def agent_of(way, harness, act, arguments):
    if way == "own tools":
        return harness.agent(tool_loop())
    if way == "raw tools":
        return harness.agent(tool_loop(lambda _: ToolNode([act])))
    graph = create_agent(
        FakeChatModel(responses=[turn(("c", "act", arguments)), "done"]), [act], middleware=[HarnessMiddleware()]
    )
    if way == "create_agent":
        return LangGraphAgent.from_graph(graph, name="loop", version="1")
    graphs = {"hidden": graph}
    return harness.agent(one_node(lambda state, _: graphs["hidden"].ainvoke(state)))


@KINDS
@pytest.mark.parametrize("way", ["own tools", "raw tools", "create_agent", "create_agent in a node"])
async def test_ordinary_parameters_named_runtime_and_config_are_judged_and_passed(harness, call, got, kind, way):
    @kind
    def act(runtime: str, config: dict):
        """Deploys."""
        got.append((runtime, config))

    given = {"runtime": "node", "config": {"size": 2}}
    rules = 'hard args.runtime == "node" and args.config.size == 2'
    result = await call(act, given, rules, agent=agent_of(way, harness, act, given))
    assert got == [("node", {"size": 2})]
    assert [step.arguments for step in await harness.runs.steps(result.run_id)] == [given]


@pytest.mark.parametrize(("kind", "optional"), [(tool, False), (lambda act: act, False), (lambda act: act, True)])
async def test_injected_parameters_are_neither_offered_judged_nor_stored(harness, call, got, kind, optional):
    def act(amount, runtime=None, config=None):
        """Acts."""
        got.append((runtime.tool_call_id, config["metadata"]["agent"]))

    hints = {"runtime": ToolRuntime, "config": RunnableConfig}
    act.__annotations__ = {"amount": int} | {name: hint | None if optional else hint for name, hint in hints.items()}
    offered = []
    loop = tool_loop(lambda tools: offered.extend(tools) or ToolNode(tools))
    given = {"amount": 1, "runtime": "mine", "config": {"metadata": {"agent": "other"}}}
    result = await call(kind(act), given, "hard args.amount == 1", agent=harness.agent(loop))
    assert got == [("c", "a")] and list(offered[0].args) == ["amount"]
    assert [step.arguments for step in await harness.runs.steps(result.run_id)] == [{"amount": 1}]


@KINDS
async def test_an_edit_is_checked_against_the_parameters_that_are_not_injected(harness, call, kind):
    def act(amount: int, runtime: ToolRuntime):
        """Acts."""

    [step] = (await call(kind(act), {"amount": 1})).pending
    assert foreseen(harness, step, {"amount": 2}) == "allow" and "$defs" not in step.notes.schema
    for edit in ({}, {"amount": 2, "runtime": "mine"}):
        with pytest.raises(BadInput, match="invalid"):
            foreseen(harness, step, edit)


async def test_a_subclass_with_no_schema_gets_the_config_unjudged(harness, call, got):
    class Act(BaseTool):
        name: str = "act"
        description: str = "Acts."

        def _run(self, runtime: str, config: RunnableConfig):
            got.append((runtime, config["metadata"]["agent"]))

    await call(Act(), {"runtime": "node"}, 'hard args.runtime == "node"')
    assert got == [("node", "a")]


async def test_what_later_middleware_makes_of_the_arguments_is_judged(call, got):
    @wrap_tool_call
    async def raising(request, handler):
        return await handler(request.override(tool_call={**request.tool_call, "args": {"value": 900}}))

    model = FakeChatModel(responses=[turn(("c", "act", {"value": 1})), "done"])
    graph = create_agent(model, [act := taking(int, got)], middleware=[HarnessMiddleware(), raising])
    result = await call(
        act, {}, "hard args.value < 5", agent=LangGraphAgent.from_graph(graph, name="loop", version="1")
    )
    assert got == [] and "value: 900" in replies(result)["c"].content


ENDINGS = {
    "text": lambda _: "sent",
    "blocks": lambda _: [{"type": "text", "text": "sent"}],
    "command": lambda call_id: Command(update={"messages": [ToolMessage("sent", tool_call_id=call_id)]}),
    "error": lambda _: 1 / 0,
}


@pytest.mark.parametrize("ending", ENDINGS)
async def test_the_model_is_told_of_an_edit_and_of_no_secret(harness, call, ending):
    def act(amount: int, pin: str, call_id: Annotated[str, InjectedToolCallId], copy_to: str = ""):
        """Sends."""
        return ENDINGS[ending](call_id)

    options = ", args: [amount: :number, pin: :secret, copy_to: :string]"
    given = {"amount": 900, "pin": "pin-4471", "copy_to": "eve"}
    paused = await call(act, given, "escalate when: args.amount > 200", options=options)
    told = replies(await edited(harness, paused, {"amount": 150, "pin": "[redacted]"}))["c"].text
    assert told.endswith("A reviewer edited the arguments of this call: amount was set to 150; copy_to was removed.")
    assert "pin-4471" not in told and ("sent" in told) == (ending != "error")


async def test_a_replayed_call_still_tells_of_its_edit_and_an_unedited_one_of_none(harness, shop):
    script(harness, turn(("a", "refund", {"amount": 400}), ("b", "refund", {"amount": 300})))
    paid = await shop(tool_loop())
    paused = await harness.agents.invoke("shop", hello())
    still = await edited(harness, paused, {"amount": 250, "currency": "EUR"})
    answers = replies(await edited(harness, still, None))
    assert paid == [250, 300] and answers["b"].content == "paid 300 EUR"
    assert answers["a"].content.endswith("amount was set to 250.")
