"""The adapter's examples, and the listings in its pages, run."""

import runpy
from pathlib import Path

import pytest

from cc2 import Harness
from tests.manual.pages import listings
from tests.support.programs import program

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("listing", listings("langgraph.md", "python") + listings("integrations.md", "python"), ids=len)
def test_a_python_listing_runs(listing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "listing.py").write_text(listing)
    defined = runpy.run_path("listing.py")
    assert "main" in defined or defined["app"](Harness()) is None


def test_the_programs_compile():
    assert sorted(program("\n".join(listings("integrations.md", "elixir"))).agents) == ["helper", "librarian"]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("basic_agent", ["paused: Book a berth at Cork?", "gen_0002 streamed 'set.'", "two models, 1 compiled graph"]),
        ("agent_composition", ["mounted: agent:finance:search", "the paused run is finance@17, with spreadsheet"]),
    ],
)
def test_an_example_prints_its_story(name, lines, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert set(lines) <= set(capsys.readouterr().out.splitlines())
