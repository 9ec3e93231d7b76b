import re
import subprocess
import sys
from pathlib import Path


def test_the_listing_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "composition.md").read_text()
    (listing,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    printed = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout
    assert "visible tools: spreadsheet" in printed and "~ ledger: config region" in printed
