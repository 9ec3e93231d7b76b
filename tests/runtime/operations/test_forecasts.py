"""A forecast is what then happens: each test asks for one, approves, and compares it with the worker's own verdict."""

import json
import socket
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import reduce
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from cc2 import CallDenied, CallWaiting, Harness
from cc2.errors import BadInput
from cc2.runtime.calls import EditCheck, Reviewer
from cc2.runtime.operations import answers, exact_json, revoking
from cc2.runtime.runs import reads, save_step

PROGRAM = """
agent :till do
  capability :pay, args: [order: :string, amount: :number, tip: :number]
  capability :sign_in, args: [name: :string, pin: :secret]
  govern do
    hard total(:pay, :amount, within: hours(1), across: :threads) <= 2_000, on: :pay
    hard args.tip <= 10, on: :pay
    escalate when: args.amount > 200, on: :pay
    escalate when: args.order == "audited", on: :pay, by: :legal
    escalate when: args.order == "joint", on: :pay, approvals: 2, expires: hours(1)
    escalate when: true, on: :sign_in
    hard args.name != "root", on: :sign_in
  end
  behavior :paying, triggers_on: [:paying] do
    sequence do
      pay(order: input.order, amount: input.amount, tip: 1)
    end
  end
  behavior :signing, triggers_on: [:signing] do
    sequence do
      sign_in(name: input.name, pin: input.pin)
    end
  end
end
"""
ASKED = {"order": "A1", "amount": 900, "tip": 1, "due": None, "speed": "slow", "to": None}


class Address(BaseModel):
    street: str
    country: str = "NL"


class Till:
    def __init__(self, store, folder):
        self.harness, self.paid, self._file = Harness(store=store), [], folder / "till.cc2"

        def pay(
            order: str,
            amount: Annotated[int, Field(gt=0)],
            tip: Decimal = Decimal(50),
            due: date | None = None,
            speed: Literal["slow", "fast"] = "slow",
            to: Address | None = None,
        ):
            self.paid.append(amount)

        def sign_in(name: str, pin: str = "default-pin-1"):
            self.paid.append(name)

        self.pay = pay
        self.harness.install_tools(pay, sign_in)
        self.publish(PROGRAM)

    def do(self, work):
        return self.harness.run_sync(work)

    def publish(self, text):
        self._file.write_text(text)
        self.do(self.harness.publish(self._file))

    def waiting(self, event="paying", **given):
        given = {"order": "A1", "amount": 900} | given if event == "paying" else given
        return self.do(self.harness.agents.invoke("till", given, event=event)).pending[0]

    def now(self, step):
        with self.harness.store.read() as tx:
            return reads.step(tx, getattr(step, "id", step))

    def forecast(self, step, arguments=None, mode="whole", reviewer="bo"):
        with self.harness.store.read() as tx:
            options = {"edit_mode": mode, "reviewer": reviewer}
            return answers.preview_approve(tx, self.harness.registry, reads.step(tx, step.id), arguments, **options)

    def approve(self, step, arguments=None, mode="whole", reviewer="bo"):
        options = {"arguments": arguments, "edit_mode": mode, "reviewer": reviewer}
        return answers.approve(self.harness.store, step.id, reason="", **options).step

    def fate(self, step, *answer, **options):
        """Approves, resumes, and names the step's state as a forecast would."""
        self.approve(step, *answer, **options)
        try:
            self.do(self.harness.runs.resume(step.run))
        except Exception:
            assert self.now(step).state == "denied"
        return {"returned": "allow", "denied": "deny", "waiting": "escalate"}[self.now(step).state]


@pytest.fixture
def till(store_url, tmp_path):
    till = Till(store_url, tmp_path)
    yield till
    till.do(till.harness.stop())


@pytest.fixture
def quick(tmp_path):
    till = Till(None, tmp_path)
    yield till
    till.do(till.harness.stop())


def without(name, **changes):
    return {key: item for key, item in (ASKED | changes).items() if key != name}


@pytest.mark.parametrize(
    ("edit", "outcome", "words"),
    [
        (None, "allow", "is allowed"),
        (ASKED | {"amount": 10, "tip": "2.50", "speed": "fast"}, "allow", "tip: 2.5"),
        (ASKED | {"amount": 2001}, "deny", "2001"),
        (ASKED | {"order": "audited"}, "escalate", "from legal"),
        (without("tip"), "deny", "tip: 50"),
        (without("speed", amount=300), "allow", "amount: 300"),
    ],
)
def test_a_forecast_is_what_happens(quick, edit, outcome, words):
    step = quick.waiting()
    told = quick.forecast(step, edit)
    assert (told.outcome, quick.fate(step, edit)) == (outcome, outcome)
    assert words in told.sentence and "hooks and policies" in told.notes[-1]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (without("amount"), "pay requires amount"),
        (without("amount", order="A2"), "pay requires amount"),
        (ASKED | {"amuont": 10}, "takes no argument named amuont"),
        (ASKED | {"amount": "10"}, "amount must be a whole number, with no quotes"),
        (ASKED | {"tip": "2,50"}, "tip: '2,50' is not a 'decimal'"),
        (ASKED | {"amount": 0}, "amount: 0 is less than or equal to the minimum"),
        (ASKED | {"due": "soon"}, "due: 'soon' is not a 'date'"),
        (ASKED | {"speed": "warp"}, "is not one of"),
        (ASKED | {"to": {"country": "BE"}}, "'street' is a required property"),
    ],
)
def test_an_edit_that_the_tool_would_not_take_is_refused_and_changes_nothing(quick, edit, words):
    step = quick.waiting()
    for attempt in (quick.forecast, quick.approve):
        with pytest.raises(BadInput, match=words):
            attempt(step, edit)
    assert quick.now(step) == step


def test_what_only_the_tool_can_say_is_not_guessed(quick):
    step = quick.waiting()
    told = quick.forecast(step, ASKED | {"to": {"street": "Dam 1"}})
    assert told.outcome == "unknown" and "may change or refuse to" in told.sentence


def checked(till, part, value):
    """The check of an edit that gives `order` this value, where the schema describes it by `part`."""
    step = till.waiting()
    notes = step.notes._replace(schema={"properties": {"order": part}})
    return EditCheck(replace(step, notes=notes), step.arguments | {"order": value})


SLOW, ALMOST = r"^(\w+\s?)+$", "a" * 60 + "!"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
BRANCH = {"items": {"$ref": "#/properties/order"}}


@pytest.mark.parametrize(
    ("part", "value", "found"),
    [
        ({"pattern": SLOW}, "Émile Zola", None),
        ({"pattern": SLOW}, ALMOST, "fault"),
        ({"pattern": SLOW, **DRAFT_7}, ALMOST, "fault"),
        ({"pattern": r"^\w+$"}, "A2\n", "fault"),
        ({"pattern": f"(?=.){SLOW}"}, ALMOST, "doubt"),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {ALMOST: 1}, "doubt"),
        ({"oneOf": [BRANCH | {"type": "array"}, BRANCH]}, reduce(lambda inner, _: [inner], range(40), []), "doubt"),
        ({"$ref": "#/properties/order"}, "A2", "doubt"),
    ],
)
def test_no_schema_makes_the_check_of_an_edit_hang(quick, part, value, found):
    check = checked(quick, part, value)
    assert ("fault" if check.faults else "doubt" if check.doubts else None) == found


def test_the_check_of_an_edit_fetches_nothing(quick):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        check = checked(quick, {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/order.json"}, "A2")
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (check.faults, check.doubts) == ([], {"order"})


@pytest.mark.parametrize("mode", ["checked", "unchecked"])
def test_a_partial_edit_shows_the_required_arguments_that_it_keeps(quick, mode):
    step = quick.waiting()
    with pytest.raises(BadInput, match="requires amount"):
        quick.approve(step, {"order": "A1"}, mode)
    approved = quick.approve(step, {"amount": 300, "tip": 1}, mode)
    assert approved.arguments == {"order": "A1", "amount": 300, "tip": 1}


def test_without_a_stored_schema_the_worker_denies_what_lacks_a_required_argument(quick):
    step = quick.waiting()
    with quick.harness.store.write() as tx:
        save_step(tx, step.changed(tx.now(), notes=step.notes._replace(schema=None)))
    assert quick.forecast(step, without("order")).outcome == "unknown"
    assert (quick.fate(step, without("order")), quick.paid) == ("deny", [])


def test_it_counts_what_other_threads_have_spent_since_and_heeds_a_revocation(till):
    first, second, third = (till.waiting() for _ in range(3))
    assert till.forecast(third).outcome == till.fate(first) == till.fate(second) == "allow"
    assert [till.forecast(third, ASKED | {"amount": each}).outcome for each in (200, 201)] == ["allow", "deny"]
    revoking.revoke(till.harness.store, "till", tool="pay", reason="fraud", reviewer="ana")
    assert "is revoked" in till.forecast(third, ASKED | {"amount": 200}).sentence
    assert till.fate(third, ASKED | {"amount": 200}) == "deny"


def test_it_says_what_approvals_are_still_needed_and_voided_and_when_time_is_up(quick):
    step, joint = quick.waiting(order="joint"), ASKED | {"order": "joint"}
    told = quick.forecast(step)
    assert told.outcome == "escalate" and "still needs an approval" in told.sentence and "expires" in told.notes[0]
    quick.approve(step)
    assert quick.forecast(step, reviewer="cy").outcome == "allow"
    told = quick.forecast(step, joint | {"amount": 5}, reviewer="cy")
    assert told.outcome == "escalate" and "voids the approval of bo" in told.notes[0]
    assert quick.forecast(step, joint | {"amount": 5000}, reviewer="cy").outcome == "deny"
    assert quick.approve(step, joint | {"amount": 5}, reviewer="cy").state == "waiting"
    assert quick.forecast(step, reviewer=Reviewer("di")).outcome == quick.fate(step, reviewer="di") == "allow"
    assert quick.paid == [5]


def test_a_secret_stays_out_of_the_schema_and_does_not_stop_a_forecast(quick):
    step = quick.waiting("signing", name="ana", pin="pin-73311")
    assert "pin-" not in json.dumps(step.notes.schema) and step.notes.schema["required"] == ["name"]
    assert quick.forecast(step, step.arguments | {"name": "root"}).outcome == "deny"
    edit = step.arguments | {"name": "bo"}
    assert (quick.forecast(step, edit).outcome, quick.fate(step, edit)) == ("allow", "allow")


def test_a_closed_guards_call_is_foreseen_on_the_revision_that_will_judge_it(quick):
    with pytest.raises(CallWaiting) as waits, quick.harness.guard("till", thread_id="chat") as guard:
        guard.wrap(quick.pay)("A1", 900, Decimal(1))
    step = quick.now(waits.value.decision.step)
    with pytest.raises(BadInput, match="no argument named colour"):
        quick.forecast(step, ASKED | {"colour": "red"})
    assert quick.forecast(step).outcome == "allow"
    quick.publish(PROGRAM.replace("2_000", "800"))
    assert quick.forecast(step).outcome == "deny"
    quick.approve(step)
    with pytest.raises(CallDenied), quick.harness.guard("till", thread_id="chat") as guard:
        guard.wrap(quick.pay)("A1", 900, Decimal(1))


def test_the_command_line_forecasts_refuses_and_warns(cc2, till, store_url):
    step, store = till.waiting(), ("--store", store_url)
    assert "is allowed" in cc2("approve", step.id, "--set", "amount=10", "--dry-run", *store).out
    refused = cc2("approve", step.id, "--args", '{"order": "A1"}', *store)
    assert refused.code == 2 and "requires amount" in refused.err and till.now(step) == step
    assert "it will not run" in cc2("approve", step.id, "--set", "amount=5000", *store).err


@pytest.mark.parametrize("text", ["9007199254740993", "1.0", "0.1", "-0.0", "1e+30", '"\\u202e  \\ud83d"', "[1, 1.0]"])
def test_typed_json_comes_back_as_it_was_written(text):
    assert json.dumps(exact_json("it", f"\ufeff{text}\r\n")) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0.12345678901234567891", "would become 0.12345678901234568"),
        ("1e999", "would become inf"),
        ("NaN", "not a finite number"),
        ("9" * 2000, "4,096 bits"),
        ('{"a": 1, "a": 900}', "a is given twice"),
        ('{"a": 1,\n}', "remove the last comma"),
        ("{“a”: 1}", "straight double quotes"),
        ("[" * 100_000, "too deeply"),
    ],
    ids=range(8),
)
def test_typed_json_that_would_change_is_refused(text, words):
    with pytest.raises(BadInput, match=words):
        exact_json("it", text)
