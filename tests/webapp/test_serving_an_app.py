"""`cc2 serve --app`, over what the other tests leave out: coalition runs, agents made in Python, and secrets."""

import html
import re
import socket
import subprocess
import sys

from cc2 import AgentResult, Harness, plugin
from cc2.agent_spec import AgentSpec
from tests.webapp.servers import Server, eventually

MARKER = "marker-7f3a-of-a-secret"
PROGRAM = """
fact [:built, :shipped]
agent :dev, revision: "1" do
  plugin :works, key: secret("WORKS_KEY")
  capability :build, sets: [:built]
  capability :ship, requires: built(), sets: [:shipped]
end
coalition :team, agents: [:dev], revision: "1" do
  ensure shipped()
  compose build() |> ship()
end
"""


@plugin(name="works", version="1.0.0")
async def works(context):
    @context.tools.register
    def build() -> str:
        """Builds."""
        return f"built with {context.config['key']}"

    @context.tools.register
    def ship() -> None:
        """Fails."""
        raise RuntimeError(f"{context.config['key']} was rejected")


class Echo:
    name = "echo"

    async def invoke(self, request, run_context):
        return AgentResult(output=request.input)

    async def stream(self, request, run_context):
        yield


def app(harness):
    harness.register_plugin_type("works", works)
    harness.register_agent(Echo())


def crawl(server):
    """Every page that can be reached by links, with its text."""
    pages, pending = {}, ["/"]
    while pending:
        if (address := pending.pop()) not in pages:
            pages[address] = server.api.get(address, follow_redirects=True).raise_for_status().text
            pending += [html.unescape(link) for link in re.findall(r'href="(/[^"#]*)', pages[address])]
    return pages


async def test_it_resumes_an_answered_run_and_shows_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKS_KEY", MARKER)
    store, program = tmp_path / "store.db", tmp_path / "team.cc2"
    program.write_text(PROGRAM)
    harness = Harness(store=store)
    app(harness)
    async with harness:
        await harness.publish(program)
        await harness.agents.invoke("echo", "a runtime with no spec")
        harness.agents.install(AgentSpec(name="made", revision="1", runtime_ref="echo", metadata={"note": MARKER}))
        await harness.agents.invoke("made", {"odd": [float("nan"), 10**30, "\ud800\0\u202e"]})
        paused = await harness.agents.invoke("team")

    with Server(store, "--app", f"{__file__}:app") as server:
        pages = crawl(server)
        runs = [run["id"] for run in server.api.get("/api/runs").json()["items"]]
        for address in ("/api/scopes", "/api/agents/made", "/api/inbox", *(f"/api/runs/{run}" for run in runs)):
            pages[address] = server.api.get(address).raise_for_status().text
        assert "was rejected" in pages[f"/runs/{paused.run_id}"]
        assert [address for address, text in pages.items() if MARKER in text] == []

        client, csrf = server.signed_in()
        (question,) = server.api.get("/api/inbox").json()["items"]
        form = {"answer": "approve", "reason": "Shipped by hand", "fact:shipped": "true", **csrf}
        assert client.post(f"/inbox/{question['step']['id']}", data=form).status_code == 303
        eventually(lambda: server.api.get(f"/api/runs/{paused.run_id}").json()["run"]["state"] == "completed")
        assert server.stop() == 0


def test_a_port_in_use_is_refused_by_name(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "cc2", "serve", "--store", tmp_path / "store.db", "--port", str(port)]
        refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert refused.returncode == 1 and f"cannot listen on 127.0.0.1 port {port}" in refused.stderr
