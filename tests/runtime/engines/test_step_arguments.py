"""A step gets the arguments that were written for it or does not run, and nothing that the program did not ask for."""

import math
from dataclasses import make_dataclass

import pytest
from langchain_core.tools import tool

from cc2.runtime.runs.errors import RunFailed
from tests.runtime.engines.shared import approve

LARGE = "x" * 1_100_000
AGENT = """
fact :done
agent :a do
  capability :find
  capability :wait
  capability :purge, sets: :done OPTIONS
  govern do
    escalate when: true, on: :wait
  end
  behavior :go do
    sequence do
      STEPS
    end
  end
end
coalition :team, agents: [:a] do
  ensure done()
end
"""


@pytest.fixture
def purged():
    return []


@pytest.fixture
def run(harness, publish, purged):
    async def running(steps, given=None, *, found=None, options="", kind=lambda function: function, name="a"):
        def find():
            return found

        def wait():
            pass

        def purge(table: str, where: object = "every row", force: bool = False):
            """Deletes rows."""
            purged.append((table, where, force))

        harness.install_tools(find, wait, kind(purge))
        await publish(harness, AGENT.replace("STEPS", steps).replace(" OPTIONS", options))
        result = await harness.agents.invoke(name, {"table": "t", **(given or {})})
        if result.pending:
            await approve(harness, result.pending[0])
            await harness.runs.resume(result.run_id)

    return running


@pytest.mark.parametrize(
    ("steps", "given", "found"),
    [
        ("purge(where: input.filter)", {}, None),
        ("find()\npurge(where: result.filter)", {}, {"filter": math.nan}),
        ("purge(where: [1, input.filter])", {}, None),
        ("find() |> purge(where: result.filter)", {}, {"filter": LARGE}),
        ("find()\npurge(where: result)", {}, {"filter": LARGE, "limit": 5}),
        ("find()\npurge(where: result)", {}, {"older_than": math.nan}),
        ("wait()\npurge(where: input.filter)", {"filter": LARGE}, None),
        ("emit_event :purged, where: input.filter", {}, None),
    ],
    ids=["missing", "unreadable", "in a list", "large", "large part", "unreadable part", "large input", "event"],
)
async def test_a_written_argument_that_cannot_be_had_fails_the_step(run, purged, steps, given, found):
    with pytest.raises(RunFailed, match=r"the argument where of \w+ cannot be had"):
        await run(steps, given, found=found)
    assert purged == []


async def test_a_listed_parameter_that_a_pause_has_lost_fails_the_step(run, purged):
    with pytest.raises(RunFailed, match="input was not kept whole"):
        await run("wait()\npurge()", {"where": LARGE}, options=", args: [table: :string, where: :string]")
    assert purged == []


async def test_a_listed_parameter_that_a_result_gave_in_no_json_form_fails_the_step(run, purged):
    with pytest.raises(RunFailed, match="no JSON form"):
        await run("find()\npurge()", found={"where": object()}, options=", args: [table: :string, where: :string]")
    assert purged == []


async def test_a_secret_that_a_result_echoes_is_filled_in_whole_and_never_as_its_mask(harness, run, purged):
    options, found = ", args: [table: :string, where: :secret]", {"where": "owner = 7731"}
    await run("find()\npurge()", found, found=found, options=options)
    assert purged == [("t", "owner = 7731", False)]

    harness.redactor.add("owner = 7731")
    with pytest.raises(RunFailed, match="gave it with a secret"):
        await harness.agents.invoke("a", {"table": "t"})


async def test_a_function_of_a_secret_is_masked_like_the_secret(harness, run, purged):
    steps = "purge(table: downcase(input.where))\npurge(table: downcase(input.other))"
    await run(steps, {"where": "Owner-7731", "other": "Orders"}, options=", args: [table: :string, where: :secret]")

    assert [table for table, _, _ in purged] == ["owner-7731", "orders"]
    (finished,) = await harness.runs.list()
    stored = str([step.arguments for step in await harness.runs.steps(finished.id)])
    assert "orders" in stored
    assert "owner-7731" not in stored.lower()


async def test_a_written_argument_that_the_tool_would_ignore_fails_the_step(run, purged):
    with pytest.raises(RunFailed, match="purge has no such parameter"):
        await run('purge(wher: "old")', kind=tool)
    assert purged == []


async def test_a_nil_that_was_written_or_really_given_is_passed(run, purged):
    steps = "purge(where: nil)\npurge(where: input.filter)\nfind()\npurge(where: result)"
    await run(steps, {"filter": {"owner": None}}, found={"parent": None})
    assert [where for _, where, _ in purged] == [None, {"owner": None}, {"parent": None}]


@pytest.mark.parametrize("source", ["input.filter.owner", "result.parent", "last(:find).result.parent"])
async def test_a_key_whose_value_is_null_is_passed_as_null_after_a_pause_too(run, purged, source):
    await run(f"wait()\nfind()\npurge(where: {source})", {"filter": {"owner": None}}, found={"parent": None})
    assert purged == [("t", None, False)]


async def test_a_null_in_an_older_result_does_not_stand_for_what_the_latest_lacks(run, purged):
    with pytest.raises(RunFailed, match="cannot be had"):
        await run("find()\nwait()\npurge(where: result.parent)", found={"parent": None})
    assert purged == []


async def test_an_input_that_is_an_object_fills_by_name(harness, run, purged):
    await run("purge()", options=", args: [table: :string, where: :string]")
    await harness.agents.invoke("a", make_dataclass("Order", ["table", "where"])("u", "old"))
    assert purged[1:] == [("u", "old", False)]


@pytest.mark.parametrize(
    "steps",
    ["purge(where: result.filter) & find()", 'choose do\npurge(where: input.filter)\npurge(where: "old")\nend'],
)
async def test_a_call_that_lacks_an_argument_gives_way_to_another(run, purged, steps):
    await run(steps, found={"filter": "old"})
    assert purged == [("t", "old", False)]


@pytest.mark.parametrize("name", ["a", "team"])
@pytest.mark.parametrize(
    ("step_caller", "kind"), [("plain", lambda function: function), ("langgraph", tool)], indirect=["step_caller"]
)
@pytest.mark.parametrize(("options", "where"), [("", "every row"), (", args: [where: :string]", "old")])
async def test_only_listed_and_required_parameters_are_filled_by_name(run, purged, name, kind, options, where):
    given = {"where": "old", "force": True}
    await run("find()\npurge()", given, found={"force": True}, options=options, kind=kind, name=name)
    assert purged == [("t", where, False)]
