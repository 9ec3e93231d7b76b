"""A value that is withheld is not absent: `present` and `default` stay unknown for it, in a verdict and its replay."""

import json
import math

import pytest

from cc2.runtime.gate.thread.events import event_from_json
from tests.runtime.gate.threads import Thread, agent_text, plan_of, thread

TOOLS = "capability :pay\ncapability :look, args: [pin: :secret, note: :string]"


def presence(path, prepare=lambda _: None, arguments=(), **situation):
    """The truth of `present`, with which `default` must agree."""
    truths = set()
    for rule in (f"present({path})", f'default({path}, "none") != "none"'):
        desk = thread(f"hard {rule}, on: :pay", TOOLS, **situation)
        prepare(desk)
        found = desk.ask("pay", **dict(arguments)).findings
        truths.add({"false": False, "unknown": None}[found[0].status] if found else True)
    (truth,) = truths
    return truth


@pytest.mark.parametrize(
    ("value", "expected"),
    [({"a": "x"}, True), ({"a": None}, False), ({}, False), (None, False), ("text", False)]
    + [(value, None) for value in ({"a": math.nan}, {"a": object()}, {"a": 2**5000}, object())],
    ids=lambda each: type(each).__name__,
)
def test_a_field_of_an_argument_the_input_and_a_result(value, expected):
    assert presence("args.x.a", arguments={"x": value}) is expected
    assert presence("input.x.a", input={"x": value}) is expected
    for path in ("result.a", "last(:look).result.a"):
        assert presence(path, lambda desk: desk.call("look", value)) is expected


@pytest.mark.parametrize("path", ["result", "result.a", "last(:look).result.a", "last(:look).args.note"])
def test_nothing_is_absent_from_a_call_that_has_not_returned(path):
    assert presence(path) is None
    assert presence(path, lambda desk: desk.append(desk.gate.failed(desk.state, desk.start("look"), "cut_off"))) is None


@pytest.mark.parametrize(("given", "outcome"), [({"pin": "1234"}, "unknown"), ({"pin": None}, None), ({}, None)])
def test_a_secret(given, outcome):
    found = thread("hard not present(args.pin), on: :look", TOOLS).ask("look", **given).findings
    assert [each.status for each in found] == [outcome] * bool(outcome)
    assert presence("last(:look).args.pin", lambda desk: desk.call("look", **given)) is (None if outcome else False)


def test_a_null_that_the_first_release_stored_may_have_been_withheld():
    stored = """[{"is": "call_started", "id": "c", "actor": "a", "tool": "look", "arguments": {"pin": null}},
        {"is": "call_ended", "id": "c", "ending": "returned", "result": {"large": null}, "changes": {}}]"""

    def prepare(desk):
        for data in json.loads(stored):
            desk.append(event_from_json(data))

    paths = ("last(:look).args.pin", "result.large", "result.other")
    assert [presence(path, prepare) for path in paths] == [None, None, False]


def test_input_that_an_earlier_revision_did_not_keep_is_not_absent():
    rule = "shield always(implies(present(input.flag), next(false))), on: :pay"
    for first, outcome in ((rule, "allow"), ("shield input.other == 1", "deny"), ("hard true", "deny")):
        earlier = thread(first, input={"other": 1})
        assert earlier.call("pay") == "allow"
        assert Thread(plan_of(agent_text(rule)), earlier.events, input={}).call("pay") == outcome
