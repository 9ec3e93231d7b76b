"""Empty virtual environments outside the checkout, in which tests install cc2 and use it as a user would."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools/bin/uv"
PAGES = ("inbox", "runs", "certificates", "agents", "coalitions", "scopes", "generations", "playground", "api")
OUTSIDE = {
    name: value for name, value in os.environ.items() if not re.match("CC2_|CI$|GIT_|PYTHONPATH|VIRTUAL_ENV", name)
}


def run(*command, cwd, code=0):
    ended = subprocess.run(command, cwd=cwd, env=OUTSIDE, capture_output=True, text=True)
    said = ended.stdout + ended.stderr
    assert ended.returncode == code and "Traceback" not in said, said
    return said


class Environment:
    def __init__(self, folder, python=sys.executable):
        self.folder = folder
        self.program = folder / ".venv/bin/cc2"
        folder.mkdir()
        run(UV, "venv", "--python", python, cwd=folder)

    def pip(self, command, *arguments):
        return run(UV, "pip", command, "--python", ".venv", *arguments, cwd=self.folder)

    def install(self, requirement):
        """Installs it with the locked versions of its dependencies."""
        run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", self.folder / "locked.txt", cwd=ROOT)
        self.pip("install", "--constraint", "locked.txt", requirement)

    def cc2(self, *arguments, code=0):
        return run(self.program, *arguments, cwd=self.folder, code=code)

    @contextmanager
    def serving(self, *command):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(
            [self.program, *command, "--port", "0"], cwd=self.folder, env=OUTSIDE, **output
        ) as server:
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
