"""A wheel and a git URL, each installed into an empty environment outside the checkout and used there."""

import shutil
import zipfile

import pytest

from tests.production.environments import ROOT, UV, Environment, browse, run

SHIPPED = ("arith", "cli", "compiler", "examples", "grammars", "runtime", "static", "templates", "webapp")
APP = ("--app", "app.py:setup")
PAY = ("run", "cashier", "--event", "invoice", "--input", '{"to": "acme", "amount": 40}', *APP)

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
