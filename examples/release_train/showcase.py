"""The release that a model leads: its tools, a script for the model, and the change of shift. They stand in for a real
pipeline, and touch no file.
"""

import itertools

from cc2 import Harness, Outcome, PluginContext, plugin

# What the model calls, turn by turn. Each of its first two tries at `ship` is denied with the steps that still win.
SCRIPT = ("ask_builder", "ship", "ask_tester", "ask_tester", "canary", "ship", "disable_feature", "ship")


def setup(harness: Harness) -> None:
    passes = itertools.cycle([False, True])

    async def build_image() -> str:
        """Builds the image."""
        return "built"

    async def run_suite() -> Outcome:
        """Runs the tests, which time out on every other try."""
        green = next(passes)
        return Outcome("212 passed" if green else "211 passed, 1 timed out", facts={"suite_green": green})

    async def canary() -> Outcome:
        """Sends a little traffic to the new image."""
        return Outcome("the new feature fails 7% of requests", facts={"feature_faulty": True})

    async def disable_feature() -> str:
        """Turns the new feature's flag off."""
        return "disabled"

    async def ship() -> str:
        """Sends all traffic to the new image."""
        return "shipped"

    @plugin(name="train_tools", version="1.0.0")
    async def train_tools(context: PluginContext) -> None:
        for tool in (build_image, run_suite, canary, disable_feature, ship):
            context.tools.register(tool)

    harness.register_plugin_type("train_tools", train_tools)


def provide_scripted_model(harness: Harness) -> None:
    """It lasts for one run, and needs the `langgraph` extra. Any chat model can take its place."""
    from cc2.testing import FakeChatModel

    asks = {"ask_builder": {"message": "Build 2.0."}, "ask_tester": {"message": "Test 2.0."}}
    harness.provide("model", FakeChatModel(responses=[{"name": name, "args": asks.get(name, {})} for name in SCRIPT]))


async def lead_release(harness: Harness) -> str:
    """Runs until `ship` waits for a person, and gives the run's id. The night shift takes over after the canary."""
    run = ""
    async for event in harness.agents.stream("release_train", "Release version 2.0.", thread_id="release-2.0"):
        run = event.run_id or run
        replies = event.data.get("tools", {}).get("messages", ()) if event.kind == "updates" else ()
        if any(reply.name == "canary" for reply in replies):
            await harness.runs.join(run, "night_shift")
            await harness.runs.leave(run, "day_shift")
    return run
