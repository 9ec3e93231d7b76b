"""A short differential run. `make differential` makes the long one."""

import pytest

from tests.differential.histories import PAIRS_IN_A_HISTORY, history


@pytest.mark.parametrize("seed", range(12))
async def test_edits_keep_every_floor_and_are_never_looser_than_they_are_said_to_be(seed, tmp_path):
    results = await history(seed, tmp_path)

    assert not results.faults, results.faults[0][1]
    assert results.counts["pairs"] == PAIRS_IN_A_HISTORY
