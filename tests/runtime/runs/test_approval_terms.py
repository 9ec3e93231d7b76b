"""Who must approve a call, how many of them and by when, in runs and in guards."""

import asyncio
import json

import pytest

from cc2 import Harness, RunFailed, ToolPolicy
from cc2.errors import Refused
from cc2.runtime.calls import NotAnApprover, Reviewer
from cc2.runtime.operations import answers
from cc2.runtime.registry import Stale
from cc2.runtime.runs import Worker
from tests.support.desk import call, certified, reaches, refund, statuses, turns

TWO = "escalate when: args.amount > 200, on: :refund, by: :finance, approvals: 2"
SOON = "escalate when: true, on: :refund, expires: seconds(0.4)"
FINANCE = {"groups": ["finance"]}


def ruled_by(*rules):
    lines = "\n".join(rules)
    return f"""agent :support, runtime: "script" do
      capability :refund
      capability :count
      govern do\n{lines}\nend
    end"""


class Office:
    """Asks for refunds through a run or through a guard, and gives a call's outcome as a guard would."""

    def __init__(self, desk, harness, way):
        self.desk, self.harness, self.way, self.runs = desk, harness, way, harness.runs

    async def ask(self, *rules, amount=900, user="ana"):
        await self.desk.publish(self.harness, ruled_by(*rules))
        self.amount, self.user = amount, user
        if self.way == "run":
            given = turns((refund(amount), call("count")))
            self.result = await self.harness.agents.invoke("support", given, user_id=user)
            steps = await self.runs.steps(self.result.run_id)
            return next(step for step in steps if step.tool == "refund")
        await self.go_on(then_count=True)
        return next(step for step in await self.runs.steps(self.decision.run_id) if step.tool == "refund")

    async def go_on(self, then_count=False):
        if self.way == "run":
            result = await self.runs.resume(self.result.run_id)
            self.message = None if result.interrupted else result.output[0].message
            return "escalate" if result.interrupted else {"returned": "allow", "denied": "deny"}[statuses(result)[0]]
        async with self.harness.guard("support", thread_id="t", user_id=self.user) as guard:
            self.decision = await guard.authorize("refund", {"order": "A1", "amount": self.amount})
            if self.decision.outcome == "allow":
                self.desk.note("refund", self.decision.arguments["amount"])
                await guard.complete(self.decision.call_id, result=None)
            if then_count:
                await guard.complete((await guard.authorize("count", {})).call_id, result=None)
        self.message = self.decision.message
        return self.decision.outcome

    @property
    def paid(self):
        return [effect[1] for effect in self.desk.effects if effect[0] == "refund"]


@pytest.fixture(params=["run", "guard"])
async def office(request, desk, store_url):
    async with desk.harness(store_url) as harness:
        yield Office(desk, harness, request.param)


async def test_it_takes_two_different_members_and_never_the_runs_own_user(office):
    step = await office.ask(TWO)
    barred = {
        "own user": ("ＡNA ", ["finance"]),
        "not in the group": ("eve", ["sales"]),
        "no reviewer": (" ", ["finance"]),
    }
    for why, (name, groups) in barred.items():
        for answer in (office.runs.approve, office.runs.deny):
            with pytest.raises(NotAnApprover, match=why):
                await answer(step, reviewer=name, groups=groups)
    with pytest.raises(NotAnApprover, match="no reviewer is named"):
        await office.runs.approve(step, **FINANCE)

    assert (await office.runs.approve(step, reviewer="bo", **FINANCE)).state == "waiting"
    assert not (await office.runs.get(step.run)).ready
    with pytest.raises(NotAnApprover, match="Bo has already approved"):
        await office.runs.approve(step, reviewer="Bo", **FINANCE)
    assert await office.go_on() == "escalate"
    # `step` was read before the first approval, which changed nothing that this one judges.
    assert (await office.runs.approve(step, reviewer="cy", groups="finance")).state == "approved"
    assert await office.go_on() == "allow" and office.paid == [900]

    first = certified(office.harness, kind="answer")[0]
    assert (first.data["identity"], first.data["signed_in"], first.data["groups"]) == ("stated", False, ["finance"])
    assert (
        first.sentence.startswith("bo (stated, not signed in) approved") and "needs an approval from" in first.sentence
    )
    allowed = certified(office.harness, outcome="allow")[-1]
    assert [each["reviewer"] for each in allowed.data["approvals"]] == ["bo", "cy"]


@pytest.mark.parametrize("spelt", ["{}@example.com", "EXAMPLE\\{}", "{}\u200b"])
async def test_another_spelling_of_a_name_is_not_another_person(office, spelt):
    step = await office.ask(TWO)
    with pytest.raises(NotAnApprover, match="own user, as ana"):
        await office.runs.approve(step, reviewer=spelt.format("Ana"), **FINANCE)
    await office.runs.approve(step, reviewer=spelt.format("bo"), **FINANCE)
    with pytest.raises(NotAnApprover, match="already approved it, as"):
        await office.runs.approve(step, reviewer="bo", **FINANCE)
    assert (await office.runs.approve(step, reviewer=spelt.format("cy"), **FINANCE)).state == "approved"


async def test_one_denial_ends_it_even_from_one_who_has_approved(office):
    step = await office.ask(TWO)
    await office.runs.approve(step, reviewer="bo", **FINANCE)
    await office.runs.deny(step, reviewer="bo", reason="on second thought", **FINANCE)
    with pytest.raises(Stale):
        await office.runs.approve(step, reviewer="cy", **FINANCE)
    assert await office.go_on() == "deny" and "on second thought" in office.message


async def test_an_edit_starts_the_count_again(office):
    step = await office.ask(TWO)
    await office.runs.approve(step, reviewer="bo", **FINANCE)
    edited = await office.runs.approve(step, reviewer="cy", arguments={"order": "A1", "amount": 800}, **FINANCE)
    assert await office.go_on() == "escalate"
    with pytest.raises(Stale, match="has changed"):
        await office.runs.approve(step, reviewer="di", **FINANCE)
    await office.runs.approve(edited, reviewer="bo", **FINANCE)
    assert await office.go_on() == "allow" and office.paid == [800]


async def test_each_rule_needs_its_own_and_a_member_of_both_groups_counts_for_both(office):
    step = await office.ask(TWO, "escalate when: true, on: :refund, by: :legal")
    await office.runs.approve(step, reviewer="bo", **FINANCE)
    await office.runs.approve(step, reviewer="cy", **FINANCE)
    with pytest.raises(NotAnApprover, match="needs an approval from legal"):
        await office.runs.approve(step, reviewer="di", **FINANCE)
    edited = {"order": "A1", "amount": 800}
    await office.runs.approve(step, reviewer="el", groups=["legal", "finance"], arguments=edited)
    assert (await office.runs.approve(step.id, reviewer="bo", **FINANCE)).state == "approved"


@pytest.mark.parametrize("late", ["", ", by: :finance"])
async def test_a_rule_that_first_fires_after_the_wait_needs_its_own(office, late):
    rules = "escalate when: true, on: :refund, by: :finance", f"escalate when: args.amount > 1_000, on: :refund{late}"
    step = await office.ask(*rules)
    await office.runs.approve(step, reviewer="bo", arguments={"order": "A1", "amount": 5_000}, **FINANCE)
    assert await office.go_on() == "escalate"
    (again,) = await office.runs.pending()
    assert "1000" in again.rule.replace("_", "") and len(again.details["rules"]) == 1
    await office.runs.approve(again, reviewer="cy", groups=["finance"] if late else [])
    assert await office.go_on() == "allow" and office.paid == [5_000]


async def test_the_requester_alone_answers(office):
    step = await office.ask("escalate when: true, on: :refund, by: :requester")
    for name in ("bo", "Ana"):
        with pytest.raises(NotAnApprover, match="not the run's user"):
            await office.runs.approve(step, reviewer=name, groups=["requester"])
    await office.runs.approve(step, reviewer="ana")
    assert await office.go_on() == "allow"


async def test_with_no_user_there_is_no_requester(office):
    step = await office.ask("escalate when: true, on: :refund, by: :requester", user=None)
    assert step.state == "denied" and "has none" in step.notes.message


@pytest.mark.parametrize("terms", ["approvals: 2", "by: :finance", "by: :requester"])
async def test_the_token_counts_as_nobody(office, terms):
    step = await office.ask(f"escalate when: true, on: :refund, {terms}")
    with pytest.raises(NotAnApprover, match="token names nobody"):
        answers.approve(office.harness.store, step.id, reason="", reviewer=Reviewer("ana", ("finance",), "token"))


async def test_of_answers_given_at_once_each_person_counts_once(office):
    step = await office.ask(TWO.replace("approvals: 2", "approvals: 3"))
    given = (office.runs.approve(step, reviewer=name, **FINANCE) for name in ["bo", "cy"] * 4)
    taken = [each for each in await asyncio.gather(*given, return_exceptions=True) if not isinstance(each, Refused)]
    assert len(taken) == 2 and await office.go_on() == "escalate"
    last = (office.runs.approve(step, reviewer="di", **FINANCE), office.runs.deny(step, reviewer="el", **FINANCE))
    (won,) = (each for each in await asyncio.gather(*last, return_exceptions=True) if not isinstance(each, Stale))
    assert await office.go_on() == {"approved": "allow", "refused": "deny"}[won.state]


async def past(step):
    await asyncio.sleep(step.wait.expires_at - step.updated_at + 0.05)


@pytest.mark.parametrize("looked", [False, True], ids=["nobody looks", "someone looks first"])
async def test_a_call_expires_with_no_worker_running(office, looked):
    step = await office.ask(SOON)
    await past(step)
    with pytest.raises(Stale, match="expired"):
        await office.runs.approve(step)
    if looked:
        assert await office.runs.pending() == []
    assert await office.go_on() == "deny" and "has expired" in office.message
    (denial,) = certified(office.harness, outcome="deny")
    assert denial.rule == step.rule and office.paid == []


async def test_an_approval_that_is_not_used_in_time_is_void_and_an_edit_gains_no_time(office):
    step = await office.ask(SOON.replace("0.4", "2"))
    approved = await office.runs.approve(step, arguments={"order": "A1", "amount": 5})
    assert approved.expires_at == step.wait.expires_at
    await past(step)
    assert await office.go_on() == "deny" and "was not used" in office.message and office.paid == []


async def test_a_worker_takes_the_run_on_once_its_call_has_expired(desk, store_url):
    async with desk.harness(store_url) as harness:
        step = await Office(desk, harness, "run").ask(SOON)
        working = asyncio.create_task((worker := Worker(harness.runs)).serve())
        await reaches(harness, step.run, "completed")
        worker.stop()
        await working
    assert desk.effects == [["count"]]


async def test_a_guard_that_waits_is_told_of_the_expiry_once(desk, store):
    async with desk.harness(store) as harness:
        await desk.publish(harness, ruled_by(SOON))
        async with harness.guard("support", thread_id="t") as guard:
            assert (await guard.authorize("refund", {"amount": 1}, wait=20)).outcome == "deny"
            assert (await guard.authorize("refund", {"amount": 1})).outcome == "escalate"


async def test_a_tools_own_policy_and_a_rule_are_both_met(desk):
    async with desk.harness(policies={"refund": ToolPolicy(approval_required=True)}) as harness:
        office = Office(desk, harness, "run")
        await office.runs.approve(await office.ask(TWO), reviewer="bo", **FINANCE)
        assert await office.go_on() == "escalate"


ENGINES = """
fact :paid
agent :clerk do
  capability :pay, sets: :paid
  govern do
    escalate when: true, by: :finance, approvals: 2
  end
  behavior :settle do
    sequence do
      pay()
    end
  end
end
coalition :team, agents: [:clerk] do
  ensure paid()
end
"""


@pytest.mark.parametrize("name", ["clerk", "team"])
async def test_behaviors_and_coalitions_keep_the_terms_and_their_verdicts_replay(desk, tmp_path, name, cc2):
    async def pay():
        desk.note("pay")

    async with Harness(store=tmp_path / "store.db") as harness:
        harness.install_tools(pay)
        await desk.publish(harness, ENGINES)
        result = await harness.agents.invoke(name, {}, user_id="ana")
        with pytest.raises(NotAnApprover):
            await harness.runs.approve(result.pending[0], reviewer="ana", **FINANCE)
        for reviewer in ("bo", "cy"):
            assert desk.effects == []
            await harness.runs.approve(result.pending[0], reviewer=reviewer, **FINANCE)
            result = await harness.runs.resume(result.run_id)
    assert not result.interrupted and desk.effects == [["pay"]]
    assert cc2("audit", "verify", "--replay", "--store", tmp_path / "store.db").code == 0


async def test_the_question_at_the_end_of_a_run_keeps_the_terms(desk, tmp_path, cc2):
    """Only a CC1 step, whose name begins with `&`, reports the low confidence that is asked about there."""
    rule = "escalate when: confidence_below(0.9), by: :requester, expires: seconds(1)"
    async with desk.harness(tmp_path / "store.db") as harness:
        await desk.publish(harness, ruled_by(rule).replace(":count", ':"&guess"'))

        async def asked(user):
            async with harness.guard("support", user_id=user) as guard:
                await guard.complete((await guard.authorize("&guess", {})).call_id, result={"confidence": 0.5})
            return (await harness.runs.pending())[-1]

        answered, ignored = await asked("ana"), await asked("ana")
        with pytest.raises(NotAnApprover):
            await harness.runs.approve(answered, reviewer="bo")
        await harness.runs.approve(answered, reviewer="ana")
        await past(ignored)
        assert [(await harness.runs.get(each.run)).state for each in (answered, ignored)] == ["completed", "failed"]
        with pytest.raises(RunFailed, match="has none"):
            await asked(None)
    assert cc2("audit", "verify", "--replay", "--store", tmp_path / "store.db").code == 0


async def test_the_command_line_states_a_reviewer_and_groups(desk, tmp_path, cc2):
    async with desk.harness(path := tmp_path / "store.db") as harness:
        step = await Office(desk, harness, "run").ask(TWO)
    assert "It needs 2 approvals from finance" in cc2("runs", "--store", path).out
    refused = cc2("approve", step.id, "--reviewer", "bo", "--store", path)
    assert refused.code == 1 and "bo is not in the group finance" in refused.err
    first = cc2("approve", step.id, "--reviewer", "bo", "--group", "finance", "--store", path)
    assert "still needs an approval from finance" in first.out and "resume" not in first.out
    last = json.loads(cc2("approve", step.id, "--reviewer", "cy", "--group", "finance", "--store", path, "--json").out)
    assert last["state"] == "approved" and len(last["approvals"]["given"]) == 2
