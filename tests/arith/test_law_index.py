import re
from pathlib import Path

import pytest

from tests.arith.laws import law

FAMILIES = {"L": 14, "H": 13, "B": 3, "D": 9, "DB": 3, "T": 8, "TB": 3, "R": 8, "RB": 3}
FAMILIES |= {"E": 8, "EB": 3, "S": 8, "SB": 3, "C": 8, "CB": 3, "EV": 6}


def test_each_of_the_103_laws_has_one_property_test():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    found = re.findall(r"^@law\(.*\)\ndef test_([A-Z]+\d+)_", sources, re.MULTILINE)
    expected = [f"{family}{number}" for family, count in FAMILIES.items() for number in range(1, count + 1)]
    assert len(expected) == 103
    assert sorted(found) == sorted(expected)


def test_a_law_whose_inputs_miss_a_side_fails():
    with pytest.raises(AssertionError, match="one-sided"):
        law(True, False)(lambda rng: rng.random() < 2)()
