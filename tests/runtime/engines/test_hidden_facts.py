"""A coalition's run plays on what its members can know."""

import pytest

from cc2 import Outcome
from cc2.compiler.prover import DEFAULT_LIMITS
from cc2.errors import BadInput
from cc2.runtime.review.replay import VerdictReplayer
from cc2.runtime.runs.errors import RunFailed
from cc2.runtime.store.audit import certificates, searching
from tests.runtime.engines.shared import approve, running_id

PROGRAM = """
fact [:built, :shipped, :paged]
fact :faulty, initially: :unknown, known_to: []
fact :locked, known_to: []
agent :ops, revision: "1" do
  capability :build, requires: not built(), sets: [:built], may_clear: [:faulty]
  capability :canary, requires: built(), reveals: [:faulty]
  capability :repair, requires: faulty(), clears: [:faulty]
  capability :ship, requires: built(), sets: [:shipped]
  capability :audit, reveals: [:locked]
end
environment :ci do
  capability :rot, requires: not built(), sets: [:faulty]
  capability :page, requires: faulty() and built(), sets: [:paged], times: 1
end
coalition :team, agents: [:ops], revision: "1" do
  ensure shipped()
  floor entrench(never(shipped() and faulty()))
end
coalition :audited, agents: [:ops], revision: "1" do
  ensure built()
  compose audit() |> build()
end
"""


class Shop:
    """`answers` maps a task to what its next calls give: an error, an `Outcome` or a move to report."""

    def __init__(self, harness):
        self.harness, self.done, self.answers = harness, [], {}
        for task in ("build", "canary", "repair", "ship", "audit"):
            harness.install_tools(self.tool(task))

    def tool(self, task):
        async def work():
            self.done.append(task)
            answer = self.answers[task].pop(0) if self.answers.get(task) else None
            if isinstance(answer, Exception):
                raise answer
            if isinstance(answer, tuple):
                return bool(await self.harness.runs.observe(await running_id(self.harness), *answer))
            return answer

        work.__name__ = task
        return work

    async def run(self, name="team", facts=None, **answers):
        self.answers = answers
        return await self.harness.agents.invoke(name, {}, facts=facts)

    async def answer(self, paused, **options):
        await approve(self.harness, paused.pending[0], **options)
        return await self.harness.runs.resume(paused.run_id)


@pytest.fixture
async def shop(harness, publish):
    made = Shop(harness)
    await publish(harness, PROGRAM)
    return made


def faulty(value):
    return Outcome(facts={"faulty": value})


@pytest.mark.parametrize(("report", "repairs"), [(True, ["repair"]), (False, [])])
async def test_the_strategy_follows_the_probe_and_its_certificates_replay(harness, shop, report, repairs):
    result = await shop.run(canary=[faulty(report)])

    assert shop.done == ["build", "canary", *repairs, "ship"]
    assert (result.facts["shipped"], result.facts["faulty"]) == (True, None)
    with harness.store.read() as tx:
        calls = certificates.search(tx, certificates.CertificateFilter(kind="call"))
    replayer = VerdictReplayer(harness.registry, DEFAULT_LIMITS)
    assert [replayer.replay(one).result for one in calls] == ["agreed"] * len(shop.done)


async def test_a_run_takes_no_starting_value_for_a_hidden_fact(shop):
    with pytest.raises(BadInput, match="faulty takes no starting value, as it is hidden"):
        await shop.run(facts={"faulty": False})


async def test_a_report_of_an_outcome_that_the_step_does_not_reveal_is_not_heard(harness, shop):
    await shop.run(build=[faulty(False)], canary=[faulty(False)])

    assert shop.done == ["build", "canary", "ship"]


@pytest.mark.parametrize("answer", [None, faulty(0.9)])
async def test_a_probe_with_no_sure_report_pauses_the_run(shop, answer):
    paused = await shop.run(canary=[answer])

    assert (paused.pending[0].kind, shop.done) == ("uncertain", ["build", "canary"])
    assert "canary left faulty uncertain" in paused.pending[0].sentence
    await shop.answer(paused, facts={"faulty": True})
    assert shop.done[2:] == ["repair", "ship"]


async def test_a_seen_move_tells_what_it_needed_and_a_silent_one_tells_nothing(harness, shop):
    harness.add_hook("before_run", lambda run: harness.runs.observe(run.run_id, "ci", "rot"))
    await shop.run(canary=[faulty(False)])
    assert shop.done == ["build", "canary", "ship"]

    await shop.run(build=[("ci", "page")])
    assert shop.done[3:] == ["build", "repair", "ship"]


async def test_a_failed_repair_leaves_the_fault_in_doubt_and_nobody_is_asked_for_it(shop):
    paused = await shop.run(canary=[faulty(True), faulty(False)], repair=[RuntimeError("no parts")])

    assert "approve to go on" in paused.pending[0].sentence
    await shop.answer(paused)
    assert shop.done == ["build", "canary", "repair", "canary", "ship"]


async def test_a_report_that_no_state_fits_stops_the_run(shop):
    with pytest.raises(RunFailed, match=r"audit reported locked\(\) true, which no move of the program could"):
        await shop.run("audited", audit=[Outcome(facts={"locked": True})])
    assert shop.done == ["audit"]


async def test_a_proof_of_the_first_edition_that_saw_a_hidden_fact_replays_as_corrected(harness, publish, monkeypatch):
    with monkeypatch.context() as first_edition:
        for module in ("game.factory", "hidden.arena"):
            first_edition.setattr(f"cc2.compiler.prover.{module}.hidden_facts", lambda *_: frozenset())
        await publish(harness, PROGRAM.replace(", reveals: [:faulty]", ""))
    with harness.store.read() as tx:
        (proof,) = searching.find(tx, certificates.CertificateFilter(kind="proof"), text="team@1", limit=9).certificates
    replayer = VerdictReplayer(harness.registry, DEFAULT_LIMITS)
    assert replayer.replay(proof).result == "differed"

    monkeypatch.setattr(type(proof), "of_first_edition", True)
    assert replayer.replay(proof).result == "corrected"
    assert "the members cannot know faulty()" in str(replayer.replay(proof))
