import json
import subprocess
import sys
from pathlib import Path

import pytest

from cc2.compiler.limits import MAX_FILE_BYTES

EXAMPLES = Path(__file__).parents[2] / "examples"
RELEASE = EXAMPLES / "release_train"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_verdict_is_shown_gate_by_gate(cc2):
    finished = cc2("check", RELEASE)
    assert finished.code == 0
    assert "coalition ship_it@1: admissible" in finished.out
    assert ["passed", "ensure", "strategic"] in [line.split()[:3] for line in finished.out.splitlines()]
    assert "cost 7, confidence 0.931, latency 120" in finished.out
    assert "obligation `stall`" in finished.err


def test_strict_fails_on_a_warning(cc2):
    finished = cc2("check", RELEASE, "--strict", "--json")
    assert (finished.code, json.loads(finished.out)["ok"]) == (1, False)


def test_a_failed_gate_exits_1(cc2):
    finished = cc2("check", EXAMPLES / "refused" / "cannot_ensure.cc2", "--json")
    report = json.loads(finished.out)
    assert (finished.code, report["ok"]) == (1, False)
    assert {"admissible": False, "failed": ["ensure"], "recruit": [["reviewer"]]}.items() <= report["coalitions"][
        "merge"
    ].items()


def test_an_undecided_gate_exits_1_and_names_the_flag(cc2):
    finished = cc2("check", RELEASE, "--max-nodes", "1")
    assert finished.code == 1
    assert "undecided" in finished.out
    assert "--max-nodes" in finished.err


def test_a_source_error_exits_2_with_its_place(cc2, tmp_path):
    path = write(tmp_path / "a.cc2", "fact :f\nrule :r, g()")
    finished = cc2("check", path, "--json")
    (found,) = json.loads(finished.out)["diagnostics"]
    assert finished.code == 2
    assert (found["severity"], found["code"]) == ("error", "unknown_name")
    assert (found["file"], found["line"], found["column"]) == (str(path), 2, 10)
    assert f"::error file={path},line=2," in cc2("check", path, "--format", "github").out


@pytest.mark.parametrize(
    ("content", "code", "line"),
    [
        (None, "missing_file", None),
        ("fact :a\r\nfact :café".encode("latin-1"), "not_utf8", 2),
        ("fact :a".encode("utf-16"), "not_utf8", 1),
        (b"#" * (MAX_FILE_BYTES + 1), "limit", None),
    ],
    ids=["missing", "latin-1", "utf-16", "too large"],
)
def test_an_unreadable_file_exits_2_with_its_place_and_cause(cc2, tmp_path, content, code, line):
    path = tmp_path / "a.cc2" if content is None else write(tmp_path / "a.cc2", content)
    as_json, as_text = cc2("check", path, "--json"), cc2("check", path)
    (found,) = json.loads(as_json.out)["diagnostics"]
    assert (as_json.code, as_text.code) == (2, 2)
    assert (found["code"], found["file"], found["line"]) == (code, str(path), line)
    assert found["message"] in as_text.err
    assert str(path) in as_text.err


def test_an_empty_folder_exits_2(cc2, tmp_path):
    finished = cc2("check", tmp_path)
    assert finished.code == 2
    assert "no .cc2 file" in finished.err


def test_a_folder_gives_each_visible_program_file_once(cc2, tmp_path):
    first = write(tmp_path / "a.cc2", "\ufeffagent :a")
    write(tmp_path / "deep" / "er" / "b.cc2", "agent :b")
    for ignored in (".git/c.cc2", ".#a.cc2", "notes.txt", "package.json"):
        write(tmp_path / ignored, "not a program")
    (tmp_path / "alias.cc2").symlink_to(first)
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert cc2("check", tmp_path, first).out == "ok: 2 files, 2 agents\n"


def test_no_color_wins(cc2, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in cc2("check", RELEASE).err
    monkeypatch.setenv("NO_COLOR", "1")
    finished = cc2("check", RELEASE)
    assert "\x1b[" not in finished.out + finished.err


def test_check_loads_none_of_the_store_web_or_execution_stack():
    command = [sys.executable, "-X", "importtime", "-m", "cc2", "check", RELEASE]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "lark" in loaded
    assert not loaded & {"sqlalchemy", "sqlmodel", "litestar", "langgraph", "langchain_core", "z3", "rich"}
