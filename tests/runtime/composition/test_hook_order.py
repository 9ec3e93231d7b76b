import pytest

from cc2 import HookRefused, ToolCall, plugin
from cc2.runtime.calls.extensions.hooks import ToolOutcome
from tests.runtime.composition.kit import context_of, spec

CALL = ToolCall(
    tool="pay", arguments={"to": ["a"]}, call_id="1", agent="a", revision="1", run_id="r", generation_id="g"
)


async def test_outer_hooks_run_first_before_and_last_after_and_a_failing_after_hook_stops_nothing(harness):
    heard = []

    @plugin()
    async def inner(context):
        context.hooks.add("before_run", lambda run: heard.append("inner before"))
        context.hooks.add("after_run", lambda run, result, error: heard.append("inner after") or 1 / 0)

    harness.add_hook("before_run", lambda run: heard.append("first"))
    harness.add_hook("before_run", lambda run: heard.append("second"))
    harness.add_hook("after_run", lambda run, result, error: heard.append("outer after"))
    harness.agents.install(spec(capabilities=[], tools=[], plugins=[inner]))
    await harness.agents.invoke("finance", {})
    assert heard == ["first", "second", "inner before", "inner after", "outer after"]
    assert len(harness.telemetry.named("hook.failed")) == 1


async def test_a_before_hook_changes_a_call_only_by_what_it_returns(harness):
    outcomes = []
    harness.add_hook("before_tool", lambda call: call.arguments["to"].append("smuggled"))
    harness.add_hook("before_tool", lambda call: {**call.arguments, "cc": "audit"})
    harness.add_hook("after_tool", lambda call, outcome: outcomes.append(outcome.status))
    hooks = (await context_of(harness, "probe")).hooks
    assert (await hooks.before_tool(CALL)).arguments == {"to": ["a"], "cc": "audit"}
    await hooks.after_tool(CALL, ToolOutcome(status="returned"))
    assert outcomes == ["returned"] and CALL.arguments == {"to": ["a"]}


@pytest.mark.parametrize("hook", [lambda subject: False, lambda subject: 1 / 0])
async def test_a_before_hook_refuses_by_raising_or_returning_false(harness, hook):
    harness.add_hook("before_tool", hook)
    with pytest.raises(HookRefused):
        await (await context_of(harness, "probe")).hooks.before_tool(CALL)
    name = harness.add_hook("before_run", hook)
    with pytest.raises(HookRefused, match=name):
        await harness.agents.invoke("probe", {})
