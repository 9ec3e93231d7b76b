"""A one-call run takes few round trips to PostgreSQL, directly and through a pooler."""

from contextlib import nullcontext

import pytest

from benchmarks.distance import INPUTS, PROGRAM, PayingModel, pay
from cc2 import MODEL, Harness
from tests.support.network import relayed
from tests.support.stores import transaction_pooler


@pytest.mark.parametrize("through", [nullcontext, transaction_pooler], ids=["direct", "pooled"])
async def test_a_one_call_run_takes_few(postgres_url, tmp_path, through):
    (program := tmp_path / "pay.cc2").write_text(PROGRAM)
    with through(postgres_url) as url, relayed(url) as relay:
        async with Harness(store=relay.url) as harness:
            harness.install_tools(pay)
            harness.provide(MODEL, PayingModel())
            await harness.publish(program)
            for agent, given in INPUTS.items():
                counts = []
                for number in range(8):
                    before = relay.trips
                    result = await harness.agents.invoke(agent, given, thread_id=f"{agent}-{number}")
                    counts.append(relay.trips - before)
                    assert (result.text or result.output["result"]) == "paid 5"
                # The least, as background tasks add to a run by how long it takes.
                assert min(counts) <= 16, agent
