"""Which tools an agent may call, and whose rules judge the call."""

import pytest

from cc2 import plugin
from cc2.agent_spec import AgentSpec
from cc2.errors import Refused
from cc2.runtime.operations import revoking
from tests.support.desk import call, refund, statuses, turns


def agent(name, *lines, scope=None, rule=None):
    governed = [f"govern do\n{rule}\nend"] if rule else []
    head = f'agent :{name}, runtime: "script"' + (f', scope: "{scope}"' if scope else "")
    return "\n".join([f"{head} do", *lines, *governed, "end\n"])


def lead(*lines, rule="floor entrench(args.amount <= 100), on: [:refund]"):
    return agent("lead", *(lines or ["capability :refund"]), scope="/desk", rule=rule)


def aide(*lines):
    return agent("aide", *lines, scope="/desk/aide")


async def verdicts(harness, name, *calls):
    return statuses(await harness.agents.invoke(name, turns(*calls)))


@pytest.fixture
async def empty(desk):
    async with desk.harness() as harness:
        yield harness


@pytest.mark.parametrize(
    ("text", "ran"),
    [
        (agent("a"), ["count", "ship"]),
        (agent("a", "capability :count"), ["count"]),
        (agent("a", "capability :counts"), []),
        (agent("a", "capability :count", "view tools: [:count, :ship]"), ["count", "ship"]),
        (agent("a", "capability :count", "view tools: :all"), ["count", "ship"]),
        (agent("a", "capability :count", "view tools: [:all]"), []),
        ('scope "/" do capability :count end\n' + agent("a"), ["count"]),
        ('scope "/" do view tools: :all end\n' + agent("a", "capability :count"), ["count", "ship"]),
        ('scope "/" do view tools: [:ship] end\n' + agent("a", "capability :count", "view tools: :all"), ["ship"]),
    ],
)
async def test_an_agent_with_a_capability_calls_only_what_is_named(desk, empty, text, ran):
    await desk.publish(empty, text)
    await verdicts(empty, "a", call("count"), call("ship"))
    assert desk.effects == [[tool] for tool in ran]
    assert sorted({"count", "ship"} & {*empty.diagnostics.explain_agent("a").visible_tools}) == ran


async def test_the_denial_of_an_undeclared_tool_says_what_to_write(desk, empty):
    await desk.publish(empty, agent("a", "capability :count"))
    (denial,) = (await empty.agents.invoke("a", turns(call("ship")))).output
    assert "capability :ship" in denial.message and "view tools: :all" in denial.message


async def test_a_new_capability_is_offered_though_no_plugin_changed(desk, empty):
    await desk.publish(empty, agent("a", "capability :count"))
    assert await verdicts(empty, "a", call("ship")) == ["denied"]
    await desk.publish(empty, agent("a", "capability :count", "capability :ship"))
    assert await verdicts(empty, "a", call("ship")) == ["returned"]


@pytest.mark.parametrize(("tools", "status"), [(None, "denied"), ("all", "returned"), (["ship"], "returned")])
async def test_a_spec_under_a_scope_with_capabilities_can_open_its_tools(desk, empty, tools, status):
    await desk.publish(empty, 'scope "/" do capability :count end')
    empty.agents.install(AgentSpec(name="a", revision="1", runtime_ref="script", tools=tools))
    assert await verdicts(empty, "a", call("ship")) == [status]


@pytest.mark.parametrize("dry_run", [False, True])
async def test_a_publish_names_capabilities_and_tools_that_do_not_match(desk, empty, dry_run):
    text = agent("a", "capability :refunds", "capability :count") + agent("b", "view tools: [:ship]")
    assert (await desk.publish(empty, text, dry_run=dry_run)).notes == (
        "agent a: the capability refunds has no tool; did you mean refund?",
        "agent a: tools with no capability, which are denied: login, lookup, refund, ship, upgrade",
        "agent b: tools with no capability, which may be called: ship",
    )


@pytest.mark.parametrize(
    "upper",
    [
        lead(),
        lead(rule="hard args.amount <= 100"),
        lead(rule="shield total(:refund, :amount) <= 100, on: [:refund]"),
        lead(rule="budget calls: 1"),
        lead("capability :refund, requires: args.amount <= 100", rule=None),
        lead("capability :refund, times: 1", rule=None),
        lead("view tools: [:refund]"),
    ],
)
@pytest.mark.parametrize("lower", [aide(), aide("view tools: [:refund]"), aide("capability :refund, times: 9")])
async def test_an_agent_below_another_is_bound_as_that_one_is(desk, empty, upper, lower):
    await desk.publish(empty, upper + lower)
    assert await verdicts(empty, "aide", refund(50), refund(900)) == ["returned", "denied"]


async def test_a_clause_with_no_on_does_not_reach_the_lower_agents_other_tools(desk, empty):
    await desk.publish(empty, lead(rule="hard args.amount <= 100") + aide("view tools: [:refund, :count]"))
    assert await verdicts(empty, "aide", call("count"), refund(900)) == ["returned", "denied"]


async def test_a_lower_agent_with_capabilities_of_its_own_gains_none_from_above(desk, empty):
    await desk.publish(empty, lead() + aide("capability :count"))
    assert await verdicts(empty, "aide", call("count"), refund(1)) == ["returned", "denied"]


@pytest.mark.parametrize("line", ["capability :ship, sets: :late", "capability :upgrade, clears: :out"])
async def test_a_floor_on_facts_binds_the_lower_agents_own_tools_and_effects_cannot_be_undeclared(desk, empty, line):
    upper = lead("capability :upgrade, sets: :out", rule="floor entrench(not out() and not late())")
    await desk.publish(empty, "fact [:out, :late]\n" + upper + aide(line))
    assert await verdicts(empty, "aide", call("ship"), call("upgrade")) == ["denied", "denied"]


async def test_approvals_and_secret_arguments_pass_down_through_several_agents(desk, empty):
    upper = lead("capability :login, args: [password: :secret]", rule="escalate when: true")
    await desk.publish(
        empty, upper + aide("capability :count") + agent("low", "capability :login", scope="/desk/aide/x")
    )
    paused = await empty.agents.invoke("low", turns(call("login", name="ana", password="open-sesame")))
    assert paused.interrupted and "open-sesame" not in repr(paused.pending) and desk.effects == []


async def test_a_plugins_tool_that_its_agents_rules_would_not_cover_is_not_passed_down(desk, empty):
    @plugin(name="till")
    async def till(context):
        context.tools.register(lambda amount: desk.note("wire", amount), name="wire")

    empty.register_plugin_type("till", till)
    upper = lead("plugin :till", "capability :refund", rule="floor entrench(args.amount <= 100)")
    await desk.publish(empty, upper + aide("view tools: [:wire]"))
    assert await verdicts(empty, "aide", call("wire", amount=900)) == ["denied"]


async def test_a_lower_agent_from_python_follows_each_change_above_it_on_every_worker(desk, store):
    async with desk.harness(store) as first, desk.harness(store) as second:
        first.agents.install(AgentSpec(name="aide", revision="1", runtime_ref="script", scope="/desk/aide"))
        await first.reconcile()
        for text, expected in [
            (lead(rule="hard args.amount <= 100"), ["denied", "denied"]),
            (lead("capability :refund", "capability :count", rule=None), ["returned", "returned"]),
            (lead("capability :refund", "capability :count"), ["denied", "returned"]),
        ]:
            await verdicts(second, "aide")
            assert "aide" in (await desk.publish(first, text)).candidate.agents
            for harness in (first, second):
                assert await verdicts(harness, "aide", refund(900), call("count")) == expected


async def test_the_floors_of_a_retired_agent_still_bind_those_below_its_path(desk, store):
    async with desk.harness(store) as harness:
        await desk.publish(harness, lead() + aide("view tools: [:refund]"))
        await desk.publish(harness, aide("view tools: [:refund]"), prune=True)
        denial = (await harness.agents.invoke("aide", turns(refund(900)))).output[0]
        assert "desk.cc2@gen_0002 line 4" in denial.message
        await desk.publish(harness, agent("late", scope="/desk/late"), prune=True)
        assert await verdicts(harness, "late", refund(50), refund(900)) == ["returned", "denied"]


@pytest.mark.parametrize("on", ["", ", on: [:refund]"])
async def test_an_agent_cannot_free_a_tool_of_its_floor_by_giving_it_to_one_below(desk, empty, on):
    floor = "floor entrench(args.amount <= 100)"

    async def tip(amount: int): ...

    empty.install_tools(tip)
    await desk.publish(empty, lead(rule=floor + on))
    await desk.publish(empty, lead("capability :tip", rule=floor) + aide("view tools: [:refund, :count]"))
    assert await verdicts(empty, "aide", refund(50), refund(900), call("count")) == ["returned", "denied", "returned"]


async def test_a_retired_agent_with_no_floor_leaves_nothing_behind(desk, empty):
    await desk.publish(empty, lead(rule="hard args.amount <= 100") + aide())
    await desk.publish(empty, aide(), prune=True)
    assert await verdicts(empty, "aide", refund(900), call("count")) == ["returned", "returned"]


OPS = "fact [:out, :tested]\n" + lead("capability :count, sets: :tested", "capability :ship, sets: :out", rule=None)
FLOOR = "floor entrench(implies(out(), tested()))"


def team(name, floor=FLOOR, members=":lead"):
    return f"coalition :{name}, agents: [{members}] do\nensure out()\n{floor}\nend\n"


@pytest.mark.parametrize("name", ["lead", "aide"])
@pytest.mark.parametrize("later", ["", team("renamed", floor="")])
async def test_a_coalitions_floors_outlive_it(desk, store, name, later):
    async with desk.harness(store) as harness:
        await desk.publish(harness, OPS + aide() + team("crew"))
        await desk.publish(harness, OPS + aide() + later, prune=True)
    async with desk.harness(store) as restarted:
        calls = call("ship", "early"), call("count"), call("ship")
        assert await verdicts(restarted, name, *calls) == ["denied", "returned", "returned"]
        assert FLOOR in restarted.diagnostics.explain_agent(name).to_text()


async def test_a_new_coalition_is_proved_and_run_under_its_members_former_floors(desk, empty):
    await desk.publish(empty, OPS + team("crew"))
    with pytest.raises(Refused, match="hasty"):
        await desk.publish(empty, OPS + team("hasty", floor="compose ship()"), prune=True)
    await desk.publish(empty, OPS + team("steady", floor=""), prune=True)
    await empty.agents.invoke("steady", {})
    assert desk.effects == [["count"], ["ship"]]


async def test_a_former_floor_keeps_a_fact_that_the_files_dropped(desk, empty):
    crew = team("crew", floor="floor entrench(not frozen())")
    await desk.publish(empty, OPS + "fact :frozen\n" + crew)
    await desk.publish(empty, OPS + team("other", floor=""), prune=True)
    assert await verdicts(empty, "lead", call("ship")) == ["returned"]


@pytest.mark.parametrize(("accepted", "status"), [(None, "denied"), ("lead ships by hand", "returned")])
async def test_a_member_is_released_by_an_accepted_model_change_and_not_by_pruning(desk, empty, accepted, status):
    other = agent("other", "capability :count, sets: :tested", "capability :ship, sets: :out")
    await desk.publish(
        empty, OPS + other + team("crew", f"{FLOOR}\nowns :other, [&count/1, &ship/1]", members=":lead, :other")
    )
    smaller = team("crew", members=":other").replace("] do", "], against: [] do")
    done = await desk.publish(
        empty, OPS + other + (smaller if accepted else ""), prune=True, accept_model_change=accepted
    )
    assert bool(done.candidate.agents["lead"].verdict_plan.rules) == (status == "denied")
    assert await verdicts(empty, "lead", call("ship")) == [status]


@pytest.mark.parametrize("then", ["stays", "is revoked", "is retired", "changes its runtime"])
async def test_a_runtime_that_an_agent_has_had_cannot_be_run_by_its_own_name(desk, store, then):
    async with desk.harness(store) as harness:
        assert await verdicts(harness, "script", call("count")) == ["returned"]
        await desk.publish(harness, agent("a"))
        if then == "is revoked":
            revoking.revoke(store, "a")
        elif then != "stays":
            await desk.publish(harness, "fact :f" if then == "is retired" else "agent :a", prune=True)
        async with desk.harness(store) as restarted:
            for each in (harness, restarted):
                with pytest.raises(Refused, match="runtime of the agent a"):
                    await verdicts(each, "script", call("ship"))
    assert desk.effects == [["count"]]


@pytest.mark.parametrize("user", [agent("a"), "agent :script"])
async def test_a_paused_run_of_a_runtime_stops_once_an_agent_refers_to_it(desk, empty, user):
    root = 'scope "/" do\ngovern do\nescalate when: true\nend\nend\n'
    await desk.publish(empty, root)
    paused = await empty.agents.invoke("script", turns(call("ship")))
    await desk.publish(empty, root + user)
    await empty.runs.approve(paused.run_id)
    with pytest.raises(Refused, match="cancel this run"):
        await empty.runs.resume(paused.run_id)
    assert desk.effects == []
