"""The lower bounds in pyproject.toml are true: cc2 does its main job with exactly those versions installed."""

import subprocess
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.production.environments import ROOT, UV, Environment, browse, run
from tests.production.test_dependencies import PROJECT, REQUIREMENTS

pytestmark = pytest.mark.timeout(900)


def lowest_python():
    version = PROJECT["requires-python"].removeprefix(">=")
    found = subprocess.run([UV, "python", "find", version], cwd=ROOT, capture_output=True, text=True)
    if found.returncode:
        pytest.skip(f"Python {version} is not installed, and the lowest versions may have no wheels for a later one")
    return found.stdout.strip()


def test_the_main_job_on_the_lowest_versions(tmp_path, request):
    project = Environment(tmp_path / "project", lowest_python())
    project.pip("install", "--resolution", "lowest-direct", "--all-extras", "--requirements", ROOT / "pyproject.toml")
    project.pip("install", "--no-deps", ROOT)

    # A bound that another package overrules would go untested.
    pins = (line.split("==") for line in project.pip("freeze").splitlines() if "==" in line)
    installed = {canonicalize_name(name): Version(version) for name, version in pins}
    bounds = {
        name: next(Version(bound.version) for bound in requirement.specifier if bound.operator == ">=")
        for name, requirement in REQUIREMENTS.items()
    }
    assert {name: installed[name] for name in bounds} == bounds

    check_the_main_job(project, "store.db")
    check_the_main_job(project, request.getfixturevalue("postgres_url"))


def check_the_main_job(project, store):
    run(project.folder / ".venv/bin/python", Path(__file__).with_name("main_job.py"), store, cwd=project.folder)
    project.cc2("audit", "verify", "--replay", "--store", store)
    with project.serving("serve", "--store", store) as (browser, _):
        assert "delivery" in browse(browser, "agents/cashier", "coalitions/delivery")
        assert len(browser.get("/api/runs").raise_for_status().json()["items"]) == 7
        assert "cc2_" in browser.get("/metrics").raise_for_status().text
