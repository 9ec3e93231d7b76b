import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from cc2.cli.main import main

pytest_plugins = ["tests.support.stores"]

settings.register_profile("cc2", derandomize=True, deadline=None, database=None)
settings.load_profile("cc2")


@dataclass(frozen=True)
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cc2(capsys, monkeypatch):
    """Runs the command in this process: `cc2("check", path).code`."""
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv("CC2_STORE", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under `.ci/run`, which installs everything, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CC2_FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which CI does not allow: {report.longrepr}"
    return report
