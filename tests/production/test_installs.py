"""A wheel and a git URL, each installed into an empty environment outside the checkout and used there."""

import shutil
import zipfile

import pytest

from tests.manual.pages import listings
from tests.production.environments import ROOT, UV, Environment, browse, run

SHIPPED = ("arith", "cli", "compiler", "examples", "grammars", "runtime", "static", "templates", "webapp")
APP = ("--app", "app.py:setup")
PAY = ("run", "cashier", "--event", "invoice", "--input", '{"to": "acme", "amount": 40}', *APP)
PAUSING = '''
import asyncio, pathlib, sys
from cc2 import Harness, MissingExtraError

pathlib.Path("press.cc2").write_text("""
fact [:drafted, :released]
agent :clerk do
  capability :draft, sets: :drafted
  capability :release, requires: drafted(), sets: :released
  govern do
    escalate when: drafted(), on: :release
  end
  behavior :publish do
    sequence do
      draft()
      release()
    end
  end
end
coalition :team, agents: [:clerk] do
  ensure released()
end
agent :helper do
  plugin :prompt, text: "Help."
end
""")

def draft():
    print("draft")

async def release():
    print("release")

async def main():
    async with Harness(store="press.db") as harness:
        harness.install_tools(draft, release)
        await harness.publish("press.cc2")
        if pending := await harness.runs.pending():
            await harness.runs.approve(pending[0])
            result = await harness.runs.resume(pending[0].run)
        else:
            result = await harness.agents.invoke(sys.argv[1], {})
        print((await harness.runs.get(result.run_id)).state)

try:
    asyncio.run(main())
except MissingExtraError as error:
    print(error)
'''

pytestmark = pytest.mark.timeout(900)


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


def test_the_wheel_runs_behaviors_and_coalitions_with_no_extra(repository, tmp_path):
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
    assert "completed" in project.cc2(*PAY)
    assert (project.folder / "payments.jsonl").read_text().count("acme") == 1
    assert 'the "postgres" extra' in project.cc2("runs", "--store", "postgresql:///cc2", code=2)
    with project.serving("serve") as (browser, _):
        assert "gen_0002" in browse(browser, "agents/cashier")
    with project.serving("demo") as (browser, _):
        browse(browser, "agents/support", "coalitions/ship_it")

    def python(script, *arguments):
        (project.folder / "script.py").write_text(script)
        return run(project.folder / ".venv/bin/python", "script.py", *arguments, cwd=project.folder)

    assert "total(:pay, :amount) <= 100" in python(listings("python-api.md", "python")[0])
    # The run pauses in one process, and resumes in the next.
    for name in ("clerk", "team"):
        assert python(PAUSING, name).split() == ["draft", "paused"]
        assert python(PAUSING, name).split() == ["release", "completed"]
    assert 'the "langgraph" extra' in python(PAUSING, "helper")

    project.install(f"{wheel}[langgraph]")
    assert "completed" in project.cc2(*PAY)
    assert (project.folder / "payments.jsonl").read_text().count("acme") == 2


def test_a_git_url_installs_and_its_demo_has_runs(repository, tmp_path):
    project = Environment(tmp_path / "project")
    project.install(f"cc2[langgraph] @ git+{repository.as_uri()}")
    shutil.rmtree(repository)
    project.cc2("init")
    with project.serving("demo") as (browser, _):
        browse(browser, "agents/support", "coalitions/ship_it")
        assert {"completed", "paused"} <= {each["state"] for each in browser.get("/api/runs").json()["items"]}
