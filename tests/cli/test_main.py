import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from cc2.cli.main import COMMANDS


def test_version(cc2):
    assert cc2("--version").out == f"cc2 {version('cc2')}\n"


def test_an_unknown_command_names_the_nearest(cc2):
    result = cc2("chekc")
    assert (result.code, "'check'" in result.err) == (2, True)


def test_the_shell_completes_commands_and_options():
    def complete(words):
        variables = {"_CC2_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.check_output([sys.executable, "-m", "cc2"], env=variables, text=True).split()

    assert complete("cc2 re") == ["replay", "retire", "revoke"]
    assert complete("cc2 check --st") == ["--strict"]


def test_the_manual_names_every_command_and_only_real_options(cc2):
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    usages = re.findall(r"`cc2 ((?:audit |keys )?[a-z][a-z-]*)([^`]*)`", manual)
    assert {command.split()[0] for command, _ in usages} == set(COMMANDS)
    for command, usage in usages:
        shown = re.sub(r"\x1b\[[0-9;]*m", "", cc2(*command.split(), "--help").out)
        assert [flag for flag in re.findall(r"--[a-z-]+", usage) if flag[:12] not in shown] == []


def test_init_overwrites_nothing(cc2, tmp_path):
    (tmp_path / "app.py").write_text("mine")
    assert cc2("init", tmp_path).code == 1
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("app.py", "mine")]
    assert cc2("init", tmp_path / "app.py" / "below").code == 2


@pytest.mark.parametrize("before", [None, b"mine.txt", b"mine.txt\r\n.cc2/\r\n"])
def test_init_keeps_the_store_out_of_git(cc2, tmp_path, before):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    if before:
        (tmp_path / ".gitignore").write_bytes(before)
    assert cc2("init", tmp_path).code == 0
    asked = ["git", "-C", tmp_path, "check-ignore", ".cc2/store.db", ".cc2/store.db.key", "mine.txt", "app.py"]
    ignored = subprocess.run(asked, capture_output=True, text=True).stdout.split()
    assert ignored == [".cc2/store.db", ".cc2/store.db.key", *["mine.txt"] * bool(before)]
    assert (tmp_path / ".gitignore").read_text().count(".cc2/") == 1


def test_a_failure_under_json_is_json(cc2, tmp_path):
    result = cc2("explain", "nobody", "--json", "--store", tmp_path / "absent.db")
    assert (result.code, json.loads(result.out)["ok"]) == (2, False)
    assert "there is no store" in json.loads(result.out)["error"]
