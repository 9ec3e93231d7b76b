"""What a run may say of a thread's facts once calls have been made on it."""

import pytest

from cc2.errors import BadInput
from cc2.testing import TestHarness

LOCKS = """
fact :locked, initially: :unknown
agent :guard do
  capability :lock, sets: :locked
  behavior :go do sequence do lock() end end
end
agent :clerk do
  capability :look, requires: locked()
  behavior :go do sequence do look() end end
end
"""


async def test_a_later_run_repeats_its_starting_facts_to_no_effect_and_cannot_give_new_ones(tmp_path):
    def lock():
        """Locks the account."""

    def look():
        """Reads the account."""

    (source := tmp_path / "locks.cc2").write_text(LOCKS)
    async with TestHarness() as harness:
        harness.install_tools(lock, look)
        await harness.publish([source])
        await harness.agents.invoke("guard", {}, thread_id="t", facts={"locked": False})
        with pytest.raises(BadInput, match="cannot change locked"):
            await harness.agents.invoke("clerk", {}, thread_id="t", facts={"locked": 0.1})
        again = await harness.agents.invoke("clerk", {}, thread_id="t", facts={"locked": False})
        assert again.facts == {"locked": True}
