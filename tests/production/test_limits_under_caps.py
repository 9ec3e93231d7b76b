"""Input far past each stated limit is refused by name, in a process whose memory and processor time are capped."""

import os
import resource
import sys
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage

from cc2.compiler.pipeline import analyze
from cc2.runtime.sources import UnreadableSource, read_sources
from cc2.testing import TestHarness
from tests.compiler.test_source_limits import PAST_A_LIMIT
from tests.production.processes import in_a_process
from tests.runtime.adapters.graphs import replies, script, tool_loop, turn
from tests.webapp.servers import Server

SPARE_BYTES = 400 * 2**20
SPARE_SECONDS = 20

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are set from what /proc reports")


def cap(pid):
    """From here on the process may grow and compute only so much."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    size, seconds = int(fields[20]), (int(fields[11]) + int(fields[12])) // os.sysconf("SC_CLK_TCK")
    resource.prlimit(pid, resource.RLIMIT_AS, (size + SPARE_BYTES,) * 2)
    resource.prlimit(pid, resource.RLIMIT_CPU, (seconds + SPARE_SECONDS,) * 2)


async def allocate_past_the_cap():
    cap(os.getpid())
    bytearray(2 * SPARE_BYTES)


def test_the_cap_bites():
    with pytest.raises(MemoryError):
        in_a_process(allocate_past_the_cap)


async def errors_in(paths):
    def errors(path):
        try:
            return analyze(read_sources(path)).diagnostics
        except UnreadableSource as error:
            return error.diagnostics

    cap(os.getpid())
    return {path.stem: [(found.code, found.message) for found in errors(path)] for path in paths}


def test_source_size_nesting_expansion_and_times(tmp_path):
    texts = PAST_A_LIMIT | {"times": "agent :a do capability :t, times: 1_000_000_000_000 end"}
    for name, text in texts.items():
        (tmp_path / f"{name}.cc2").write_text(text)
    with (tmp_path / "ten gigabytes.cc2").open("wb") as sparse:
        sparse.truncate(10 * 2**30)
    found = in_a_process(errors_in, sorted(tmp_path.iterdir()))
    (tmp_path / "ten gigabytes.cc2").unlink()
    [(_, message)] = found.pop("times")
    assert "1,000,000" in message
    codes = {name: [code for code, _ in errors] for name, errors in found.items()}
    assert codes == {name: ["limit"] for name in (*PAST_A_LIMIT, "ten gigabytes")}


async def what_the_model_is_told():
    kept, deep = [], []
    for _ in range(150):
        deep = [deep]

    def keep(value: object):
        kept.append(value)

    values = {"fits": "x" * 1_000_000, "long": "x" * 20_000_000, "wide": [0] * 1_000_000, "deep": deep}
    async with TestHarness() as harness:
        script(harness, *(turn((name, "keep", {"value": value})) for name, value in values.items()))
        harness.install_tools(keep)
        harness.register_agent(harness.agent(tool_loop()))
        cap(os.getpid())
        result = await harness.agents.invoke("loop", {"messages": [HumanMessage("hi")]})
    return len(kept), {name: reply.content for name, reply in replies(result).items()}


def test_stored_arguments():
    ran, told = in_a_process(what_the_model_is_told)
    assert ran == 1 and all(len(text) < 1_000 for text in told.values())
    assert "1,048,576" in told["long"] and "1,048,576" in told["wide"] and "100 deep" in told["deep"]


def test_request_bodies(tmp_path):
    with Server(tmp_path / "store.db") as server:
        assert server.api.get("/healthz").status_code == 200
        cap(server.process.pid)
        twice_the_cap = (b"x" * 2**20 for _ in range(2 * SPARE_BYTES // 2**20))
        assert server.api.post("/api/playground", content=twice_the_cap).status_code == 413
        assert server.api.post("/api/playground", content=b"[" * 2_000_000).status_code == 400
        assert server.api.get("/healthz").status_code == 200
