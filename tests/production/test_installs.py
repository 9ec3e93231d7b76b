"""A wheel and a git URL, each installed into an empty environment outside the checkout and used there."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools/bin/uv"
SHIPPED = ("arith", "cli", "compiler", "examples", "grammars", "runtime", "static", "templates", "webapp")
PAGES = ("inbox", "runs", "certificates", "agents", "coalitions", "scopes", "generations", "playground", "api")
APP = ("--app", "app.py:setup")
PAY = ("run", "cashier", "--event", "invoice", "--input", '{"to": "acme", "amount": 40}', *APP)
OUTSIDE = {
    name: value for name, value in os.environ.items() if not re.match("CC2_|CI$|GIT_|PYTHONPATH|VIRTUAL_ENV", name)
}

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd, code=0):
    ended = subprocess.run(command, cwd=cwd, env=OUTSIDE, capture_output=True, text=True)
    said = ended.stdout + ended.stderr
    assert ended.returncode == code and "Traceback" not in said, said
    return said


@pytest.fixture
def repository(tmp_path):
    """A clone of the working tree as it would be committed."""
    git = ("git", "--git-dir", tmp_path / "origin.git", "--work-tree", ROOT)
    run("git", "init", "--bare", "origin.git", cwd=tmp_path)
    run(*git, "add", "--all", cwd=ROOT)
    author = ("-c", "user.name=cc2", "-c", "user.email=cc2@example.com", "-c", "commit.gpgsign=false")
    run(*git, *author, "commit", "--no-verify", "--message", "The working tree", cwd=ROOT)
    run("git", "clone", "origin.git", "repository", cwd=tmp_path)
    return tmp_path / "repository"


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.program = folder / ".venv/bin/cc2"
        folder.mkdir()
        run(UV, "venv", "--python", sys.executable, cwd=folder)
        run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", folder / "locked.txt", cwd=ROOT)

    def install(self, requirement):
        run(UV, "pip", "install", "--python", ".venv", "--constraint", "locked.txt", requirement, cwd=self.folder)

    def cc2(self, *arguments, code=0):
        return run(self.program, *arguments, cwd=self.folder, code=code)

    @contextmanager
    def serving(self, command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([self.program, command, "--port", "0"], cwd=self.folder, env=OUTSIDE, **output) as server:
            try:
                said = ""
                while not (found := re.search(r"Dashboard: (http://127\.0\.0\.1:\d+)(\S+)", said)):
                    said += (line := server.stdout.readline())
                    assert line, said
                with httpx.Client(base_url=found[1], follow_redirects=True, timeout=60, trust_env=False) as browser:
                    browser.get(found[2]).raise_for_status()
                    yield browser, said
            finally:
                server.terminate()
            assert "Traceback" not in server.stdout.read()
        assert server.returncode == 0


def browse(browser, *pages):
    """Loads each page and every static file that one names."""
    text = "".join(browser.get(f"/{page}").raise_for_status().text for page in ("", *PAGES, *pages))
    files = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', text))
    assert {".css", ".js"} <= {Path(file.partition("?")[0]).suffix for file in files}
    assert all(browser.get(file).raise_for_status().content for file in files)
    return text


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheel_is_whole_whether_built_from_the_tree_or_from_the_sdist(repository, tmp_path):
    files = {f"cc2/{path.name}": path for path in (repository / "src/cc2").iterdir()}
    files |= {f"cc2/{path.relative_to(repository)}": path for top in SHIPPED for path in (repository / top).rglob("*")}
    expected = {name: path.read_bytes() for name, path in files.items() if path.is_file()}
    # With no option, uv builds the sdist, and then the wheel from that.
    for name, options in {"direct": ["--wheel"], "through-sdist": []}.items():
        run(UV, "build", *options, "--out-dir", tmp_path / name, cwd=repository)
        built = contents(next((tmp_path / name).glob("*.whl")))
        assert built.keys() == expected.keys() and built == expected


def test_the_wheel_does_all_but_run_until_the_extra_is_added(repository, tmp_path):
    run(UV, "build", "--wheel", "--out-dir", tmp_path, cwd=repository)
    shutil.rmtree(repository)
    wheel, project = next(tmp_path.glob("*.whl")), Environment(tmp_path / "project")
    project.install(wheel)
    assert not list(project.folder.glob(".venv/lib/*/site-packages/lang*"))

    project.cc2("init")
    assert "cashier" in project.cc2("compile", ".")
    assert "gen_0001" in project.cc2("publish", ".")
    program = project.folder / "agents.cc2"
    program.write_text(program.read_text().replace("> 100", "> 90"))
    assert "gen_0002" in project.cc2("publish", ".", *APP)
    assert 'the "langgraph" extra' in project.cc2(*PAY, code=2)
    assert 'the "postgres" extra' in project.cc2("runs", "--store", "postgresql:///cc2", code=2)
    with project.serving("serve") as (browser, _):
        assert "gen_0002" in browse(browser, "agents/cashier")
    with project.serving("demo") as (browser, said):
        assert 'the "langgraph" extra' in said
        browse(browser, "agents/support", "coalitions/ship_it")

    project.install(f"{wheel}[langgraph]")
    assert "completed" in project.cc2(*PAY)
    assert (project.folder / "payments.jsonl").read_text().count("acme") == 1


def test_a_git_url_installs_and_its_demo_has_runs(repository, tmp_path):
    project = Environment(tmp_path / "project")
    project.install(f"cc2[langgraph] @ git+{repository.as_uri()}")
    shutil.rmtree(repository)
    project.cc2("init")
    with project.serving("demo") as (browser, _):
        browse(browser, "agents/support", "coalitions/ship_it")
        assert {"completed", "paused"} <= {each["state"] for each in browser.get("/api/runs").json()["items"]}
