import importlib
import re
import runpy
import subprocess
import sys

import pytest

import cc2
from tests.manual.pages import DOCS, listings, page

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def names_in(text):
    return set(re.findall(r"`(\w+)`", text))


def test_the_root_exports_exactly_the_documented_names():
    documented = page("python-api.md").partition("## `cc2`")[2].partition("## Other modules")[0]
    assert names_in(documented) - {"ImportError"} == set(cc2.__all__)
    assert all(getattr(cc2, name) for name in cc2.__all__)


def test_the_other_modules_export_the_documented_names():
    rows = re.findall(r"^\| `(cc2\.\w+)` \|([^|]*)\|", page("python-api.md"), re.MULTILINE)
    assert len(rows) == 4
    for module, names in rows:
        assert names_in(names.partition(";")[0]) == set(importlib.import_module(module).__all__)


def test_importing_the_harness_loads_no_engine_and_no_web_stack():
    code = "import sys; from cc2 import Harness; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"langgraph", "langchain_core", "litestar"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("python-api.md", "pay(amount: 60) is denied: till.cc2 line 5"),
        ("composition.md", "~ ledger: config region"),
        ("arith.md", ""),
        ("hosting.md", ""),
    ],
)
def test_a_python_listing_runs(name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "listing.py").write_text(*listings(name, "python"))
    runpy.run_path("listing.py")
    assert printed in capsys.readouterr().out


def test_the_program_in_the_readme_checks(cc2, tmp_path):
    (tmp_path / "readme.cc2").write_text(*listings("../README.md", "elixir"))
    assert cc2("check", "--strict", tmp_path).code == 0


def test_the_program_on_approvals_checks(cc2, tmp_path):
    (tmp_path / "approvals.cc2").write_text(*listings("approvals.md", "elixir"))
    assert cc2("check", "--strict", tmp_path).code == 0


def test_the_program_on_delegation_passes_its_test_and_is_formatted(cc2, tmp_path):
    (tmp_path / "delegation.cc2").write_text(*listings("delegation.md", "elixir"))
    for command in (("check", "--strict"), ("test",), ("fmt", "--check")):
        assert cc2(*command, tmp_path).code == 0


def test_the_program_on_history_passes_its_test(cc2, tmp_path):
    (tmp_path / "history.cc2").write_text(next(iter(listings("history.md", "elixir"))))
    assert cc2("check", "--strict", tmp_path).code == cc2("test", tmp_path).code == 0


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", path.read_text("utf-8")):
        file = path.parent / target if target else path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target


def test_the_coalition_that_chooses_plays_as_its_page_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ship_it.cc2").write_text(*listings("teams.md", "elixir"))
    (tmp_path / "listing.py").write_text(*listings("teams.md", "python"))
    runpy.run_path("listing.py")
    assert "the steps that still win: verify, build" in capsys.readouterr().out
