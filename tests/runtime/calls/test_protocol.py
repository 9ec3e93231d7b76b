"""The call protocol on a real store, with no run, harness or framework."""

import asyncio
import json
import time
from dataclasses import fields
from types import SimpleNamespace

import pytest
from sqlalchemy import bindparam, select

from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.errors import Refused
from cc2.runtime.calls import Reviewer
from cc2.runtime.calls.decisions import Actor
from cc2.runtime.calls.execution import Allowed
from cc2.runtime.calls.extensions.hooks import Hook, Hooks
from cc2.runtime.calls.extensions.tools import MountedTool, ToolPolicy
from cc2.runtime.calls.history import ThreadHistory
from cc2.runtime.calls.interfaces import Caller, JournalEntry, Judgment, Moment
from cc2.runtime.calls.protocol import CallProtocol
from cc2.runtime.calls.requests import CallRequest, InProgress, ToolRaised, ToolReturn, ToolTimedOut, Waiting
from cc2.runtime.calls.steps import Approval, StepNotes, StepRecord
from cc2.runtime.calls.values.masking import SecretMasker
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.questions import Situation
from cc2.runtime.gate.thread.events import event_from_json, event_to_json
from cc2.runtime.observability.redaction import MASK, Redactor
from cc2.runtime.observability.telemetry import Telemetry
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.repositories.threads import EventRow
from cc2.runtime.store.statements import insert_row, upsert_row
from cc2.runtime.store.tables import EVENTS, STEPS
from tests.support.programs import program

PROGRAM = """
fact [:order_found]

agent :support, revision: "1" do
  capability :lookup, may_set: [:order_found]
  capability :ship, requires: order_found()
  capability :refund, args: [order: :string, amount: :number]
  capability :login, args: [name: :string, password: :secret]
  govern do
    hard total(:refund, :amount) <= 1_000, on: [:refund]
    escalate when: args.amount > 500, on: [:refund]
  end
end
"""
PLAIN = [each.name for each in fields(StepRecord) if each.name != "notes"]
AS_JSON = ("arguments", "result", "facts", "details")


class Host:
    """The least that a way in has to supply: a journal and a toolbox. A new one on the same store is a restart."""

    policies = ()

    def __init__(self, store, hooks=(), timeout=None):
        gate = Gate(build_verdict_plan(program(PROGRAM), "support"))
        actor, policy = Actor(gate, "digest", {}), ToolPolicy(timeout_seconds=timeout)
        self.store, self.writing, self.hooks = store, asyncio.Lock(), Hooks(hooks, Telemetry())
        self.tools = {
            name: MountedTool(name=name, policy=policy, owner="test", parameters=None, tool=None)
            for name in gate.plan.capabilities
        }
        self.history = ThreadHistory(
            SimpleNamespace(team=None, callee_gates={}, gate=lambda _=None: gate), self.events()
        )
        caller = Caller(
            run_id="guard_1",
            thread_id="chat",
            generation_id="gen_0001",
            actor=lambda _: actor,
            situation=Situation(),
            history=self.history,
            masker=SecretMasker(Redactor()),
        )
        self.protocol = CallProtocol(caller, self)
        self.complete = self.protocol.complete

    def authorize(self, call_id, tool, **arguments):
        return self.protocol.authorize(CallRequest(id=call_id, tool=tool, arguments=arguments), self)

    def why_absent(self, actor, tool):
        return f"{actor} has no tool named {tool}"

    def now(self):
        return time.time()

    def new_step(self, step_id, *, kind, actor, **more):
        return StepRecord(id=step_id, run="guard_1", kind=kind, actor="support", **more)

    async def find(self, step_id):
        with self.store.read() as tx:
            row = tx.one(select(STEPS).where(STEPS.c.id == bindparam("step")), step=step_id)
        await asyncio.sleep(0)
        if row is None:
            return None
        values = {name: json.loads(getattr(row, name)) if name in AS_JSON else getattr(row, name) for name in PLAIN}
        return StepRecord(**values, notes=StepNotes.from_json(json.loads(row.kept)))

    async def find_all(self, ids):
        return [await self.find(each) for each in ids]

    async def unknown_in_other_runs(self):
        return []

    async def write(self, entry, **_conditions):
        with self.store.write() as tx:
            if isinstance(entry, Judgment):
                entry = entry.entry_at(Moment(tx.now(), lambda state: state))
            changes = entry.changes
            if decision := entry.decision:
                said = {"kind": decision.kind, "outcome": decision.outcome, "sentence": decision.sentence}
                issued = certificates.append(tx, data=decision.data, **said)
                changes = {"sentence": decision.sentence, "rule": decision.rule, "certificate": issued.id, **changes}
            step = entry.step.changed(tx.now(), **changes)
            row = {name: json.dumps(getattr(step, name)) if name in AS_JSON else getattr(step, name) for name in PLAIN}
            unset = dict.fromkeys(("open_since", "due_at", "asked_as", "expires_at"))
            tx.run(upsert_row(STEPS), **row, kept=json.dumps(step.notes.to_json()), **unset)
            for position, event in enumerate(entry.events, self.history.overall.position):
                tx.run(insert_row(EVENTS), **EventRow("chat", position, json.dumps(event_to_json(event)))._asdict())
        self.history.advance(entry.events)
        return step

    end_call = write

    def is_stop(self, error):
        return False

    def events(self):
        with self.store.read() as tx:
            texts = tx.values(select(EVENTS.c.event).order_by(EVENTS.c.position))
        return [event_from_json(json.loads(text)) for text in texts]

    def certified(self):
        with self.store.read() as tx:
            return certificates.search(tx, certificates.CertificateFilter())[::-1]


async def test_a_call_is_certified_and_charged_by_authorize_and_replayed_after_complete(store):
    host = Host(store)
    allowed = await host.authorize("c1", "refund", order="Ä1", amount=50)
    assert allowed.call.arguments == {"order": "Ä1", "amount": 50}
    assert [each.outcome for each in host.certified()] == ["allow"]
    assert [(each.id, each.tool) for each in host.events()] == [(allowed.step.id, "refund")]

    result = await host.complete(allowed, ToolReturn({"refund": "R-1"}))
    again = await Host(store).authorize("c1", "refund", amount=50.0, order="Ä1")
    assert (result.status, result.replayed, again.replayed, again.value) == ("returned", False, True, result.value)
    assert len(host.certified()) == 1


async def test_the_id_and_digest_of_a_stored_call_never_change(store):
    step = (await Host(store).authorize("c1", "refund", order="Ä1", amount=50)).step
    assert (step.id, step.notes.request_digest) == ("call_79113c5fb1ef9231d7f9", "2d03ec9705305531672e")


async def test_a_call_is_allowed_once_and_completed_once(store):
    host = Host(store)
    allowed, twin = await asyncio.gather(*(host.authorize("c1", "refund", order="A1", amount=5) for _ in range(2)))
    assert isinstance(allowed, Allowed)
    assert twin == InProgress(allowed.step.id) == await Host(store).authorize("c1", "refund", order="A1", amount=5)

    await host.complete(allowed, ToolReturn("first"))
    with pytest.raises(Refused, match="already been completed"):
        await host.complete(allowed, ToolReturn("second"))
    assert (await host.find(allowed.step.id)).result == "first"


async def test_calls_that_are_not_completed_yet_count_against_a_limit(store):
    host = Host(store)
    *allowed, denied = [await host.authorize(f"c{number}", "refund", order="A1", amount=400) for number in range(3)]
    assert [each.step.state for each in allowed] == ["running", "running"]
    assert denied.status == "denied" and "total(:refund, :amount)" in denied.message


async def test_waiting_is_a_value_that_blocks_no_other_call_and_ends_with_an_approval(store):
    host = Host(store)
    waiting = await host.authorize("c1", "refund", order="A1", amount=900)
    assert isinstance(waiting, Waiting)
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(waiting)
    assert isinstance(await host.authorize("c2", "refund", order="A2", amount=5), Allowed)
    assert await host.authorize("c1", "refund", order="A1", amount=900) == waiting

    step = await host.find(waiting.step)
    wait = step.wait.approved_by(Reviewer("ana"), None, "", time.time(), edited=False)
    notes = step.notes._replace(approval=Approval("ana", "", edited=False), wait=wait)
    await host.write(JournalEntry(step, {"state": "approved", "notes": notes}))
    assert isinstance(await Host(store).authorize("c1", "refund", order="A1", amount=900), Allowed)
    assert host.certified()[-1].data["approval"] == {"reviewer": "ana", "reason": "", "edited": False}


@pytest.mark.parametrize("found", [True, False])
async def test_the_next_verdict_waits_until_a_call_that_changes_facts_is_completed(store, found):
    host = Host(store)
    lookup = await host.authorize("c1", "lookup")
    ship = asyncio.create_task(host.authorize("c2", "ship"))
    assert not (await asyncio.wait([ship], timeout=0.02))[0]
    await host.complete(lookup, ToolReturn(facts={"order_found": found}))
    assert isinstance(await ship, Allowed) is found


async def test_the_tool_gets_a_secret_and_the_store_does_not(store):
    host = Host(store)
    allowed = await host.authorize("c1", "login", name="ana", password="open sesame")
    assert allowed.call.arguments["password"] == "open sesame"
    result = await host.complete(allowed, ToolRaised(PermissionError("open sesame is wrong")))
    step = await host.find(allowed.step.id)
    assert (result.status, step.arguments["password"]) == ("failed", MASK)
    assert "sesame" not in repr([result.message, vars(step), host.events(), [each.data for each in host.certified()]])


@pytest.mark.parametrize(
    "end", [ToolTimedOut(3), ToolRaised(ConnectionResetError()), ToolReturn("504 Gateway Timeout", failed=True)]
)
async def test_the_repeat_of_a_call_that_got_no_answer_waits(store, end):
    host = Host(store)
    result = await host.complete(await host.authorize("c1", "refund", order="A1", amount=5), end)
    assert (await host.find(result.step)).state == "unknown"
    repeat = await Host(store).authorize("c2", "refund", order="A1", amount=5)
    assert isinstance(repeat, Waiting) and f"it repeats {result.step}" in repeat.sentence


async def test_before_hooks_run_in_the_first_phase_and_after_hooks_in_the_second(store):
    seen = []
    halve = Hook("before_tool", lambda call: {**call.arguments, "amount": call.arguments["amount"] // 2}, "test")
    note = Hook("after_tool", lambda call, outcome: seen.append((call.arguments["amount"], outcome.result)), "test")
    host = Host(store, [halve, note])
    allowed = await host.authorize("c1", "refund", order="A1", amount=900)
    assert (allowed.call.arguments["amount"], seen) == (450, [])
    await host.complete(allowed, ToolReturn("paid"))
    assert seen == [(450, "paid")]


@pytest.mark.parametrize(("on_cancel", "status"), [(None, "timed_out"), (KeyError, "timed_out"), (str, "returned")])
async def test_a_time_limit_ends_the_tool_and_leaves_its_caller_uncancelled(store, on_cancel, status):
    async def slow(_):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if on_cancel is str:
                return "just in time"
            raise on_cancel or asyncio.CancelledError from None

    host = Host(store, timeout=0.01)
    result = await host.protocol.call(CallRequest(id="c1", tool="lookup", arguments={}), host, slow)
    assert (result.status, asyncio.current_task().cancelling()) == (status, 0)
