"""Erasing what graphs, callees and encrypted threads store."""

import pytest

from cc2 import Harness, ThreadErased
from tests.support import office
from tests.support.erasing import database, held
from tests.support.office import ask, call, script
from tests.support.till import DAILY, agent, pay

PROGRAM = """
agent :lead, runtime: "chat" do
  capability :ask_billing, delegates_to: :billing
end
agent :billing, runtime: "chat" do
  capability :lookup
  capability :refund, args: [amount: :number]
  govern do
    escalate when: args.amount > 500, on: :refund
  end
end
"""
OF_THREADS = ("checkpoints", "snapshots", "thread_secrets", "thread_indexes", "threads", "steps", "notices", "progress")


def filled_tables(store_url):
    with database(store_url) as connection:
        return {name for name in OF_THREADS if connection.execute(f"SELECT 1 FROM cc2_{name}").fetchall()}


async def test_a_chat_goes_with_its_checkpoints_and_its_callees_steps(store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE", str(tmp_path))
    (tmp_path / "office.cc2").write_text(PROGRAM)
    harness = Harness(store=store_url)
    office.app(harness)
    async with harness:
        await harness.publish(tmp_path / "office.cc2")
        message = script(ask("ask_billing", call("lookup", order="QZ-order"), call("refund", amount=900, to="QZ-to")))
        paused = await harness.agents.invoke("lead", message, thread_id="chat", user_id="ana")
        await harness.runs.deny(paused.pending[0], reason="QZ-reason")
        await harness.runs.resume(paused.run_id)
        assert "checkpoints" in filled_tables(store_url)

        await harness.erase(user_id="ana")

        assert (held(store_url, "QZ-"), filled_tables(store_url)) == ([], set())
        with pytest.raises(ThreadErased):
            await harness.agents.invoke("lead", "What did I say?", thread_id="chat")


async def test_a_long_encrypted_thread_is_erased_without_its_key_and_its_limit_holds(till, store_url, cc2, monkeypatch):
    monkeypatch.setenv("CC2_KEY", "the workers' key")
    secret = "capability :pay, args: [who: :string, amount: :number, pin: :secret]"
    rules = f"hard {DAILY} <= 70, on: :pay", "hard calls(:pay, where: it.args.who == args.who) < 99, on: :pay"
    await till.publish_text(agent(*rules, capabilities=secret))
    await till.make(*[pay("QZ-payee", 1, pin="QZ-secret")] * 70, thread_id="long", user_id="ana")
    assert {"snapshots", "thread_secrets", "thread_indexes"} <= filled_tables(store_url)

    monkeypatch.delenv("CC2_KEY")
    assert cc2("erase", "--user", "ana", "--store", store_url).code == 0
    monkeypatch.setenv("CC2_KEY", "the workers' key")

    assert (held(store_url, "QZ-"), filled_tables(store_url)) == ([], set())
    assert await till.allows(pay("QZ-payee", 1, pin="1234"), pay("other", 1, pin="1234")) == [False, True]
