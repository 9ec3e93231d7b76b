"""Does what the tutorial says, with a real shell."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def script():
    for language, title, body in re.findall(r"```(\w+)(?: title=(\S+))?\n(.*?)```", TUTORIAL.read_text(), re.S):
        if title:
            yield f"cat > {title} <<'END_OF_FILE'\n{body}END_OF_FILE"
        elif language == "sh":
            for line in body.splitlines():
                command, _, code = line.partition("  # exits ")
                yield f"{command}\nstatus=$?; test $status = {code or 0} || exit 1$status"


def test_the_tutorial(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key not in ("CI", "CC2_STORE")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    shell = subprocess.run(
        ["bash", "-c", "exec 2>&1\n" + "\n".join(script())],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout
    payments = [json.loads(line)["amount"] for line in (tmp_path / "payments.jsonl").read_text().splitlines()]
    assert payments == [40, 400]
    for promised in (
        "1 of 1 call would be stopped",
        'A customer can be paid up to 1,000 in 24 hours. (paid_in_a_day("acme") <= 1000 is false)',
        "3 of 3 clauses both passed and failed",
        "stricter",
        'to: "initech"',
        "recruit: auditor",
        ": admissible",
    ):
        assert promised in shell.stdout
    assert shell.stdout.count("bookkeeper cannot book_invoice") == 1
