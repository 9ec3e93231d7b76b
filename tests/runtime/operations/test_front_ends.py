"""Python, the command line and the web give the same answer and leave the same certificate."""

import asyncio
import getpass
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from cc2 import BadInput, Harness, PublishRefused
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.store import Store
from tests.webapp.servers import Server, eventually

PROGRAM = """
agent :till, revision: "{revision}" do
  capability :pay, args: [amount: :number]
  govern do
    floor entrench(args.amount <= {floor}), on: [:pay]
    escalate when: args.amount > {review}, on: [:pay]
  end
  behavior :now, triggers_on: [:now] do
    sequence do
      pay(amount: input.amount)
    end
  end
end
"""
LIKELY_MISTAKE = """
fact :ok
agent :idle do
  capability :mend, sets: :ok
  govern do floor entrench(ok()) end
end
"""
SIGNED = {"reason": "agreed", "reviewer": "ana"}


def write(revision, *, floor=900, review=100, more=""):
    Path("till.cc2").write_text(PROGRAM.format(revision=revision, floor=floor, review=review) + more)


def pay(amount: float) -> str:
    """Pays."""
    return "paid"


def in_python(store, work):
    async def main():
        harness = Harness(store=store)
        harness.install_tools(pay)
        async with harness:
            return await work(harness)

    return asyncio.run(main())


def last_certificate(store):
    """Its kind and data, which hold no id or time of its own, less how the reviewer was identified."""
    with Store.open(store) as opened, opened.read() as tx:
        (found,) = certificates.search(tx, certificates.CertificateFilter(), limit=1)
    return found.kind, {name: value for name, value in found.data.items() if name != "identity"}


@pytest.fixture
def paused(tmp_path, monkeypatch):
    """Three copies of a store at revision 2, in which two runs wait for a person."""
    monkeypatch.chdir(tmp_path)
    Path("python").mkdir()

    async def fill(harness):
        for revision, review in (("1", 100), ("2", 200)):
            write(revision, review=review)
            await harness.publish("till.cc2")
        return [await harness.agents.invoke("till", {"amount": amount}, event="now") for amount in (300, 400)]

    results = in_python("python/store.db", fill)
    for copy in ("command", "web"):
        shutil.copytree("python", copy)
    return results


def test_a_publish_and_a_refusal_leave_the_same_certificate(paused, cc2):
    signed = {"reason": "saved while watched", "reviewer": getpass.getuser()}

    async def publish(harness):
        with suppress(PublishRefused):
            await harness.publish("till.cc2", **signed)

    with Server("web/store.db", "--watch", "till.cc2"):
        for revision, floor, outcome in (("3", 800, "published"), ("4", 801, "refused")):
            before = last_certificate("web/store.db")
            write(revision, floor=floor)
            in_python("python/store.db", publish)
            cc2("publish", "till.cc2", "--store", "command/store.db", "--reason", signed["reason"])
            eventually(lambda before=before: last_certificate("web/store.db") != before)
            python, command, web = (last_certificate(f"{each}/store.db") for each in ("python", "command", "web"))
            assert python == command == web
            assert (python[1]["outcome"], python[1]["revision"]) == (outcome, revision)


def test_a_dry_run_gives_the_same_answer(paused, cc2):
    write("3", review=350, more=LIKELY_MISTAKE)
    result = in_python("python/store.db", lambda harness: harness.publish("till.cc2", dry_run=True))
    printed = json.loads(cc2("publish", "till.cc2", "--store", "command/store.db", "--dry-run", "--json").out)
    with Server("web/store.db") as server:
        draft = {"source": Path("till.cc2").read_text(), "file": "till.cc2"}
        shown = server.api.post("/api/playground", json=draft).json()["live"]

    # Only an app knows its plugins and tools.
    assert "agent idle: tools with no capability, which are denied: pay" in result.notes
    without_app = {"impact": None, "notes": list(result.candidate.notes)}
    assert json.loads(json.dumps(result.to_dict())) | without_app == printed
    assert result.meaning.relation == shown["overall"]["relation"] == "looser"
    assert ["already violated at the start" in each.message for each in result.warnings] == [True]
    (review,) = (each for each in result.reviews if each.name == "till")
    assert {run.id for run in review.runs} == {each.run_id for each in paused}
    assert [flip.after for flip in review.replay.flips] == ["allow"]
    assert shown["differences"]["items"][0]["meaning"]["flip_count"] == 1


def test_fail_on_looser_refuses_alike_and_lets_a_stricter_revision_through(paused, cc2):
    def publish(**options):
        return in_python("python/store.db", lambda harness: harness.publish("till.cc2", **SIGNED, **options))

    write("3", review=201)
    with pytest.raises(PublishRefused, match="till@2 -> till@3 is looser") as refusal:
        publish(fail_on="looser")
    assert [problem.code for problem in refusal.value.problems] == ["looser"] and refusal.value.certificate
    options = ("--store", "command/store.db", "--fail-on", "looser", "--reason", "agreed", "--reviewer", "ana")
    assert cc2("publish", "till.cc2", *options).code == 1
    assert last_certificate("python/store.db") == last_certificate("command/store.db")
    with pytest.raises(BadInput, match="fail_on"):
        publish(fail_on="loser")

    write("3", review=199)
    stricter = publish(fail_on="looser")
    assert (stricter.generation_id, stricter.meaning.relation) == ("gen_0004", "stricter")


def test_a_publish_lists_the_runs_that_stay_pinned(paused):
    write("3")
    result = in_python("python/store.db", lambda harness: harness.publish("till.cc2"))
    assert {(run.id, run.identity) for run in result.runs} == {(each.run_id, "till@2") for each in paused}
    assert (result.reviews, result.meaning) == (None, None)


def test_each_action_leaves_the_same_certificate(paused, cc2):
    first, second = (each.pending[0].id for each in paused)
    run = paused[1].run_id

    async def retire(harness):
        harness.agents.remove("till", **SIGNED)

    # Python has no call that revokes or rolls back.
    actions = [
        (
            "approved",
            lambda harness: harness.runs.approve(first, arguments={"amount": 250}, **SIGNED),
            ["approve", first, "--set", "amount=250"],
            (f"inbox/{first}/approve", {"arguments": {"amount": 250}}),
        ),
        (
            "refused",
            lambda harness: harness.runs.deny(second, **SIGNED),
            ["deny", second],
            (f"inbox/{second}/deny", {}),
        ),
        ("cancelled", lambda harness: harness.runs.cancel(run, **SIGNED), ["cancel", run], (f"runs/{run}/cancel", {})),
        ("revoked", None, ["revoke", "till", "--tool", "pay"], ("agents/till/revoke", {"tool": "pay"})),
        ("lifted", None, ["revoke", "till", "--tool", "pay", "--lift"], ("agents/till/lift", {"tool": "pay"})),
        ("published", retire, ["retire", "till"], ("agents/till/retire", {})),
        ("published", None, ["rollback", "till", "1"], ("agents/till/rollback", {"revision": "1"})),
    ]
    with Server("web/store.db") as server:
        for outcome, python, command, (route, body) in actions:
            assert cc2(*command, "--store", "command/store.db", "--reason", "agreed", "--reviewer", "ana").code == 0
            answer = server.api.post(f"/api/{route}", json=body | SIGNED).json()
            expected = last_certificate("command/store.db")
            assert last_certificate("web/store.db") == expected
            assert (expected[1]["outcome"], expected[1]["sentence"]) == (outcome, answer["sentence"])
            if python:
                in_python("python/store.db", python)
                assert last_certificate("python/store.db") == expected


def test_no_front_end_or_view_opens_a_transaction_that_writes():
    root = Path(__file__).parents[3]
    writes = re.compile(r"\.write\(\)|\.awrite\(|store\.commit\(")
    files = [path for folder in ("cli", "webapp", "runtime/views") for path in (root / folder).rglob("*.py")]
    assert writes.search((root / "runtime/operations/answers.py").read_text("utf-8"))
    assert files and [path for path in files if writes.search(path.read_text("utf-8"))] == []
