"""A graph is compiled again when a build-time input changes, and only then."""

from typing import Annotated

from langchain_core.tools import StructuredTool, tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import InjectedState

from cc2.agent_spec import AgentSpec
from cc2.langgraph import GraphCache
from cc2.runtime.calls.extensions.policy import GrantPolicy
from cc2.runtime.composition.api.capabilities import MODEL, POLICY, SECRETS
from cc2.runtime.composition.api.plugins import plugin
from cc2.testing import FakeChatModel
from tests.runtime.adapters.graphs import hello, refunding, replies, script, tool_loop, turn


async def test_swapping_runtime_bound_providers_publishes_generations_and_reuses_the_graph(harness):
    agent = harness.agent(tool_loop())
    harness.register_agent(agent)
    harness.install_tools(refunding([]))
    results = []
    swaps = [(MODEL, FakeChatModel(responses=[text])) for text in "ab"] + [(POLICY, GrantPolicy([])), (SECRETS, {})]
    for key, provider in swaps:
        harness.provide(key, provider)
        results.append(await harness.agents.invoke("loop", hello()))

    assert [result.text for result in results] == ["a", "b", "b", "b"]
    assert len({result.generation_id for result in results}) == 4
    stats = agent.cache.stats
    assert (stats.hits, stats.misses, stats.builds, stats.evictions, stats.invalidations) == (3, 1, 1, 0, 0)
    assert [(key.agent, key.definition_version) for key in agent.cache.keys] == [("loop", "1")]
    assert [event.attributes["result"] for event in harness.telemetry.named("graph.cache")] == ["miss", *["hit"] * 3]
    assert len(harness.telemetry.named("graph.compile")) == 1


async def test_a_changed_tool_schema_rebuilds(harness):
    def by_text(order: str): ...
    def by_number(order: int): ...
    def with_messages(order: int, seen: Annotated[object, InjectedState("messages")]): ...
    def with_state(order: int, seen: Annotated[object, InjectedState]): ...

    script(harness)
    agent = harness.agent(tool_loop())
    harness.register_agent(agent)
    builds = []
    for function in (by_text, by_text, by_number, with_messages, with_messages, with_state):
        harness.install_tools(StructuredTool.from_function(function, name="find", description="Finds."))
        await harness.agents.invoke("loop", hello())
        builds.append(agent.cache.stats.builds)
    assert builds == [1, 1, 2, 3, 3, 4]


async def test_a_cached_graph_never_calls_a_replaced_tool(harness):
    old, new = [], []
    script(harness, turn(("a", "refund", {"amount": 1})), "ok", turn(("a", "refund", {"amount": 2})))
    agent = harness.agent(tool_loop())
    harness.register_agent(agent)
    harness.install_tools(refunding(old))
    await harness.agents.invoke("loop", hello())
    harness.install_tools(refunding(new))
    await harness.agents.invoke("loop", hello())

    assert (old, new, agent.cache.stats.builds) == ([1], [2], 1)


async def test_siblings_share_a_graph_and_each_gets_its_own_tool_of_one_name(harness):
    @plugin(name="desk")
    async def desk(context):
        @tool
        def sign() -> str:
            """Signs."""
            return context.config["name"]

        context.tools.register(sign)

    script(harness, turn(("a", "sign", {})), "ok", turn(("a", "sign", {})))
    agent = harness.agent(tool_loop())
    harness.register_agent(agent)
    harness.register_plugin_type("desk", desk)
    for name in ("left", "right"):
        harness.agents.install(AgentSpec(name=name, revision="1", runtime_ref="loop", plugins={"desk": {"name": name}}))
    signed = [replies(await harness.agents.invoke(name, hello()))["a"].content for name in ("left", "right")]
    assert (signed, agent.cache.stats.builds) == (["left", "right"], 1)


async def test_the_version_of_a_build_time_capability_rebuilds_and_it_may_be_absent(harness):
    script(harness)
    agent = harness.agent(tool_loop(build_time_capabilities=["planner"]))
    harness.register_agent(agent)
    await harness.agents.invoke("loop", hello())
    for version in ("1.0.0", "1.0.0", "2.0.0"):
        harness.provide("planner", object(), version=version)
        await harness.agents.invoke("loop", hello())
    assert [key.build_time_capabilities for key in agent.cache.keys] == [
        (),
        *((("planner", v),) for v in ("1.0.0", "2.0.0")),
    ]


async def test_version_state_and_middleware_each_have_their_own_key_and_old_keys_are_evicted(harness):
    class Richer(MessagesState):
        note: str

    script(harness)
    cache = GraphCache(size=3)
    for definition in (tool_loop(), tool_loop(version="2"), tool_loop(state=Richer), tool_loop(middleware=[print])):
        harness.register_agent(harness.agent(definition, cache=cache))
        await harness.agents.invoke("loop", hello())
    assert (cache.stats.builds, cache.stats.evictions, len(cache.keys)) == (4, 1, 3)

    assert cache.invalidate() == 3
    await harness.agents.invoke("loop", hello())
    assert (cache.stats.builds, cache.stats.invalidations) == (5, 3)
    assert len(harness.telemetry.named("graph.cache.invalidate")) == 3
