"""Each page on a store of 1,000 agents, 10,000 runs and 100,000 certificates, beside the same page on the demo's."""

import asyncio
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from cc2 import AgentEvent, AgentRequest, AgentResult, Harness, HarnessRunContext
from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source
from cc2.examples.demo import Demo
from cc2.runtime.calls.requests import CallRequest, CallResult
from cc2.runtime.operations.publishing import publish_with_app
from cc2.runtime.registry import history
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.store.audit import certificates, chain
from cc2.runtime.store.store import Store

from .measure import CC2, report

AGENTS, RUNS, CERTIFICATES, PAUSED, PUBLISHES = 1_000, 10_000, 100_000, 100, 20
REQUESTS = 100

AGENT = """
agent :clerk{number}, revision: "{revision}", runtime: "payer" do
  capability :pay, args: [amount: :number], cost: 5
  govern do
    hard args.amount <= {limit}, on: [:pay]
    escalate when: args.amount > 200, on: [:pay]
    budget cost: 20, calls: 30
  end
end
"""


def pay(amount: float) -> float:
    """Pays."""
    return amount


class Payer:
    name = "payer"

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        call = CallRequest(id="1", tool="pay", arguments=request.input)
        result = await run_context.calls.call(call, run_context.view.tools["pay"].tool.ainvoke)
        return AgentResult(output=result.value if isinstance(result, CallResult) else None)

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncIterator[AgentEvent]:
        raise NotImplementedError


async def grow(store: Store, folder: Path) -> None:
    """The agents are published and the runs are run. The certificates are then made up to number with copies."""
    harness = Harness(store=store)
    Demo(harness, folder)
    harness.register_agent(Payer())
    harness.install_tools(pay)
    with store.read() as tx:
        examples = [Source(*file) for file in history.source_texts(tx, history.live_files(tx)).items()]
    async with harness:
        for publish in range(PUBLISHES):
            revised = [(n, n < publish) for n in range(AGENTS)]
            text = "".join(AGENT.format(number=n, revision=1 + new, limit=1_000 + n + new) for n, new in revised)
            sources = [*examples, Source("clerks.cc2", text)]
            change = Change(files=analyze(sources).require_program(), sources=sources)
            (await publish_with_app(harness.composer, change)).unless_refused()
            for run in range(RUNS // PUBLISHES):
                amount = 900 if run < PAUSED // PUBLISHES else 5_000 if run % 10 == 0 else 50
                await harness.agents.invoke(f"clerk{(run + publish * 97) % AGENTS}", {"amount": amount})
    with store.write() as tx:
        samples = certificates.search(tx, certificates.CertificateFilter(kind="call"), limit=RUNS)
        for number in range(CERTIFICATES - chain.state(tx).length):
            sample = samples[number % len(samples)]
            names = ("kind", "outcome", "sentence", "data", "agent", "revision", "generation", "run", "rule")
            certificates.append(tx, **{name: getattr(sample, name) for name in names})


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    pid: int

    def seconds(self, address: str) -> float:
        started = time.perf_counter()
        self.client.get(address).raise_for_status()
        return time.perf_counter() - started

    def pages(self, agent: str) -> dict[str, str]:
        waiting = self.client.get("/api/inbox").json()["items"][-1]
        generation = self.client.get("/api/overview").json()["generation"]["number"]
        lists = ("inbox", "runs", "agents", "coalitions", "scopes", "generations", "certificates", "playground")
        return {
            "overview": "/",
            **{name: f"/{name}" for name in lists},
            "one run": f"/runs/{waiting['run']['id']}",
            "one agent": f"/agents/{agent}",
            "one coalition": "/coalitions/ship_it",
            "generations that changed an agent": f"/generations?q={agent}",
            "generations, by text": "/generations?q=absent",
            "confirming a revocation": f"/agents/{agent}/revoke",
            "one generation": f"/generations/{generation}",
            "one certificate": f"/certificates/{waiting['step']['certificate']}",
            "certificates, filtered": f"/certificates?agent={agent}&outcome=deny",
            "diff of revisions": f"/agents/{agent}/diff?old=1&new=2",
            "diff of generations": f"/generations/diff?old={generation - 1}&new={generation}",
            "confirming a retirement": f"/agents/{agent}/retire",
        }

    def seconds_until_shown(self, store: Path) -> float:
        """As a browser learns of it: an event, then the page again. The commit lands just after an earlier event."""
        with Store.open(store) as opened, self.client.stream("GET", "/events") as stream:
            events = (line for line in stream.iter_lines() if line == "event: changed")
            next(events)
            with opened.write() as tx:
                issued = certificates.append(tx, kind="note", outcome="recorded", sentence="A note")
            committed = time.perf_counter()
            next(events)
            assert issued.id in self.client.get("/certificates").text
            return time.perf_counter() - committed

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextmanager
def running(command: str, store: Path) -> Iterator[Server]:
    arguments = [*CC2, command, "--store", str(store), "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            address = next(line.split()[-1] for line in process.stdout if line.startswith("Dashboard:"))
            with httpx.Client(base_url=address.partition("?")[0], timeout=120, trust_env=False) as client:
                client.get(address)
                yield Server(client, process.pid)
        finally:
            process.terminate()


def compare(demo_store: Path, large_store: Path) -> None:
    with running("serve", demo_store) as demo, running("serve", large_store) as large:
        baseline = demo.pages("support")
        for name, address in large.pages("clerk1").items():
            demo.seconds(baseline[name])
            first = large.seconds(address) * 1000
            timings = [(demo.seconds(baseline[name]), large.seconds(address)) for _ in range(REQUESTS)]
            small, big = (statistics.quantiles(side, n=20)[-1] * 1000 for side in zip(*timings, strict=True))
            detail = f"{big:.1f} ms, demo {small:.1f} ms; the first request {first:.0f} ms"
            report(f"95th percentile: {name}", big / small, "x", at_most=3, detail=detail)
        delays = [large.seconds_until_shown(large_store) for _ in range(10)]
        report("from another process's commit to the refreshed page, worst", max(delays), "s", at_most=1)
        report("a search of every certificate's text", large.seconds("/certificates?q=absent") * 1000, "ms")
        report("the server's peak memory", large.peak_megabytes(), "MB", at_most=300)


def main() -> None:
    # Filling the store commits some 40,000 times, which is not what is measured.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as name:
        folder = Path(name)
        with running("demo", folder / "demo.db"):
            pass
        shutil.copy(folder / "demo.db", folder / "large.db")
        with Store.open(folder / "large.db") as store:
            asyncio.run(grow(store, folder))
        compare(folder / "demo.db", folder / "large.db")


if __name__ == "__main__":
    main()
