"""No secret's value is written down."""

import logging

import pytest
from sqlalchemy import select

from cc2 import plugin
from cc2.errors import BadInput
from cc2.runtime.store.tables import METADATA
from tests.support.desk import PROGRAM, call, statuses, turns

KEY, PASSWORD = "marker-KEY-4f9a1c77e2b0", "marker-PASSWORD-81d3aa09"
VAULT = """
agent :vault, runtime: "script" do
  plugin :bank, api_key: secret("BANK_KEY")
  capability :reveal
  capability :count
  view tools: :all
  govern do
    hard last(:reveal).result.key != "forbidden", on: [:count]
  end
end
"""


@plugin(name="bank", version="1")
async def bank(context):
    key = context.config["api_key"]

    async def fail():
        raise ConnectionError(f"https://bank.example/?key={key} refused")

    async def reveal(note: str = ""):
        return {"key": key, "balance": 3}

    async def strict(number: int): ...

    for tool in (fail, reveal, strict):
        context.tools.register(tool)


def everything_in(harness, folder):
    with harness.store.read() as tx:
        rows = [tx.all(select(table)) for table in METADATA.sorted_tables]
    files = [path.read_bytes() for path in folder.glob("store.db*")]
    return repr((rows, files, harness.telemetry.events))


async def test_a_marker_secret_is_in_no_byte_of_the_store_or_the_logs(desk, store_url, caplog):
    caplog.set_level(logging.DEBUG)
    async with desk.harness(store_url, secrets={"BANK_KEY": KEY}) as harness:
        harness.register_plugin_type("bank", bank)
        await desk.publish(harness, PROGRAM + VAULT)
        long = [call("reveal", "long", note="x" * 275 + KEY), call("strict", number="y" * 100 + KEY)]
        used = await harness.agents.invoke("vault", turns(call("fail"), call("reveal"), call("count"), *long))
        assert statuses(used) == ["failed", "returned", "denied", "returned", "denied"]
        assert used.output[1].value == {"key": "[redacted]", "balance": 3}
        assert "key=[redacted] refused" in used.output[0].message

        paused = await harness.agents.invoke("support", turns(call("login", name="root", password=PASSWORD)))
        assert paused.pending[0].arguments == {"name": "root", "password": "[redacted]"}
        for edit in ({"name": "root", "password": "guess"}, {"name": KEY, "password": "[redacted]"}):
            with pytest.raises(BadInput, match="secret"):
                await harness.runs.approve(paused.run_id, arguments=edit)
        await harness.runs.approve(paused.run_id, arguments={"name": "ana", "password": "[redacted]"}, reason=KEY)
        done = await harness.runs.resume(paused.run_id)
        assert done.output[0].message.endswith("[redacted] is not the password of ana")
        assert desk.effects == [["login", len(PASSWORD)]]

        written = everything_in(harness, desk.folder) + caplog.text
    assert "bank.example" in written
    assert not any(part in written for part in ("marker-", KEY[-12:], PASSWORD[-8:]))
