import subprocess
import sys
from pathlib import Path

NEVER_STOPS = """
import asyncio, sys
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import hello, script, tool_loop

harness = TestHarness(store=sys.argv[1])
script(harness)
harness.register_agent(harness.agent(tool_loop()))
loop = asyncio.new_event_loop()
print(loop.run_until_complete(harness.agents.invoke("loop", hello(), thread_id="t")).text)
"""


def test_a_process_exits_though_it_stops_neither_its_harness_nor_its_loop(tmp_path):
    command = [sys.executable, "-c", NEVER_STOPS, str(tmp_path / "store.db")]
    ended = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (0, "done\n")
