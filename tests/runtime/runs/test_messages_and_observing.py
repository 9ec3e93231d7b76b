import json

import pytest

from cc2 import Harness, RunFailed
from cc2.compiler.prover import ProofLimits
from cc2.runtime.gate.offline import compare_programs
from cc2.runtime.registry import Registry
from cc2.runtime.review import replay_all
from cc2.runtime.store.audit import certificates
from tests.support.programs import program

TILL = """fact :audited
agent :till do
  capability :pay, args: [amount: :number, note: :string, pin: :secret]
  govern do
    hard args.amount <= 500, on: :pay, message: "Up to 500."
    hard not starts_with(downcase(args.note), "pin"), on: :pay
    escalate when: args.amount > 100, on: :pay, message: "Check the invoice."
  end
  OBSERVED
  behavior :pay_it do
    sequence do
      pay(amount: input.amount, note: input.note, pin: input.pin)
    end
  end
end
"""
PLAIN = TILL.replace("OBSERVED", "")


def observing(clause):
    return TILL.replace("OBSERVED", f"govern mode: :observe do\n{clause}\nend")


def pay(amount: float, note: str, pin: str) -> str:
    return "paid"


@pytest.fixture
async def harness(tmp_path):
    async with Harness(store=tmp_path / "store.db") as harness:
        harness.install_tools(pay)
        yield harness


def paying(harness, amount, note="rent", **options):
    return harness.agents.invoke("till", {"amount": amount, "note": note, "pin": "K9-SECRET-77"}, **options)


def verdicts(harness):
    with harness.store.read() as tx:
        found = certificates.search(tx, certificates.CertificateFilter(kind="call"), limit=100)
    return [each.data for each in reversed(found)]


async def test_the_caller_and_the_reviewer_are_told_the_message(harness, publish):
    await publish(harness, PLAIN)
    with pytest.raises(RunFailed, match=r"Up to 500\. \(args.amount is 900\)"):
        await paying(harness, 900)
    (waiting,) = (await paying(harness, 200)).pending
    assert waiting.sentence.endswith("Check the invoice.")
    assert [each["rules"][0]["message"] for each in verdicts(harness)] == ["Up to 500.", "Check the invoice."]
    await harness.runs.deny(waiting, reason="no invoice", reviewer="bo")
    with pytest.raises(RunFailed, match="it waited because: Check the invoice"):
        await harness.runs.resume(waiting.run)


async def test_a_new_message_is_used_at_once_and_is_no_new_revision(harness, publish):
    await publish(harness, PLAIN)
    await paying(harness, 1)
    assert not (await publish(harness, PLAIN.replace("Up to 500.", "Ask finance."))).changed
    with pytest.raises(RunFailed, match="Ask finance"):
        await paying(harness, 900)


async def test_no_part_of_a_secret_is_quoted(harness, publish):
    await publish(harness, PLAIN)
    with pytest.raises(RunFailed) as denial:
        await paying(harness, 1, note="pin " + "." * 66 + "K9-SECRET-77")
    assert "k9-s" not in (str(denial.value) + json.dumps(verdicts(harness))).lower()


@pytest.mark.parametrize(
    ("clause", "effects"),
    [
        ("hard total(:pay, :amount) <= 50, on: :pay", [[], ["deny"]]),
        ("hard calls(:pay, within: hours(1), across: :threads) <= 1", [[], ["deny"]]),
        ("escalate when: not audited()", [["escalate"], ["escalate"]]),
        ("shield always(implies(args.amount == 40, next(args.amount < 40))), on: :pay", [[], ["deny"]]),
        ("shield eventually(args.amount == 7), on: :pay", [[], []]),
        ("budget calls: 1", [[], ["deny"]]),
        ("hard args.amount" + " * 1e29" * 50 + " > 0, on: :pay", [["deny"], ["deny"]]),
    ],
    ids=["total", "across", "escalate", "shield", "unmet", "budget", "too_much_work"],
)
async def test_an_observed_rule_is_certified_and_stops_nothing(harness, publish, clause, effects):
    await publish(harness, PLAIN)
    assert (await publish(harness, observing(clause))).changed
    for _ in range(2):
        assert (await paying(harness, 40, thread_id="t")).output["result"] == "paid"
    assert [[rule["effect"] for rule in each.get("observed", [])] for each in verdicts(harness)] == effects
    counts = replay_all(Registry(harness.store), ProofLimits()).counts
    with harness.store.read() as tx:
        ends = certificates.search(tx, certificates.CertificateFilter(kind="question"), limit=100)
    assert len(ends) == (2 if "eventually" in clause or "next" in clause else 0)
    assert all(each.outcome == "allow" and each.data["observed"] for each in ends)
    assert (counts["differed"], counts["agreed"]) == (0, 2 + len(ends))


async def test_a_guard_closes_though_an_observed_shield_is_unmet(harness, publish):
    await publish(harness, observing("shield eventually(args.amount == 7), on: :pay"))
    async with harness.guard("till", thread_id="t") as guard:
        await guard.authorize("pay", {"amount": 900, "note": "rent"})
    (run,) = await harness.runs.list()
    assert (run.state, (await harness.runs.steps(run.id))[-1].kind) == ("completed", "unmet_shield")


async def test_the_model_is_not_told_of_an_observed_rule(harness, publish):
    await publish(harness, observing('hard args.amount < 5, on: :pay, message: "On trial."'))
    with pytest.raises(RunFailed) as denial:
        await paying(harness, 900)
    assert "On trial" not in str(denial.value)
    assert verdicts(harness)[0]["observed"][0]["message"] == "On trial."


def test_a_diff_takes_an_observed_rule_as_absent():
    observed = observing("hard args.amount < 5, on: :pay")
    plain, trial, enforced = map(program, (PLAIN, observed, observed.replace(" mode: :observe", "")))
    assert compare_programs(plain, trial).whole().relation == "equivalent"
    assert compare_programs(enforced, trial).whole().relation == "looser"


def test_a_proof_does_not_count_on_an_observed_rule(cc2, tmp_path):
    text = """fact [:done, :spoilt]
agent :maker do
  capability :make, sets: :done
end
agent :vandal do
  capability :spoil, sets: :spoilt
  govern MODE do
    hard done(), on: :spoil
  end
end
coalition :team, agents: [:maker] do
  ensure done() and not spoilt()
end
"""
    codes = []
    for mode in ("", "mode: :observe"):
        (tmp_path / "team.cc2").write_text(text.replace("MODE", mode))
        codes.append(cc2("check", tmp_path / "team.cc2").code)
    assert codes == [0, 1]
