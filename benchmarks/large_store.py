"""Grows the demo's store into a large one, for the dashboard's benchmark.

The publishes, the latest runs and one long thread are real. The 60 days before them are made up: each call there has
the form of a real one, with its own ids, arguments and time, but no stored step.
"""

import asyncio
import json
import random
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cc2 import AgentEvent, AgentRequest, AgentResult, Harness, HarnessRunContext
from cc2.compiler.pipeline import analyze
from cc2.compiler.source import Source
from cc2.examples.demo import Demo
from cc2.runtime.calls.requests import CallRequest
from cc2.runtime.gate import Origin
from cc2.runtime.operations.publishing import publish_with_app
from cc2.runtime.registry import Registry, history
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.store import Certificate, CertificateFilter, Store, Transaction, certificates, chain
from cc2.runtime.store.repositories import runs

AGENTS, USERS, REAL_RUNS, PAUSED, DAYS, CALLS_A_RUN = 1_000, 5_000, 1_000, 100, 60, 10
# It makes a third of the calls.
BUSY_AGENT = "clerk0"
LONG_THREAD = "long"
# In three of the oldest calls.
RARE_TEXT = "Ölmühle Žďár"

AGENT = """
agent :clerk{number}, revision: "{revision}", runtime: "payer" do
  capability :pay, args: [amount: :number, payee: :string, note: :string], cost: 5
  govern do
    hard args.amount <= {limit}, on: [:pay]
    escalate when: args.amount > 200, on: [:pay]
    budget cost: 100000, calls: 20000{more}
  end
end
"""
# The agent of the long thread has it, so nearly every call there has a key of its own.
BY_PAYEE = """
    hard total(:pay, :amount, where: it.args.payee == args.payee, within: days(30), across: :threads) <= 9000"""
_NAMES = (
    "Émile Zoë Ana Bjørn Chen Dmitri Fatima Grace Hiro Inés José Kwame Lena Mateo Nadia Omar Priya Søren 李明 Ольга"
)
_WORDS = "invoice refund order parcel late broken deposit rent fee credit return gift March June urgent monthly repair"
_SYLLABLES = [start + vowel for start in "bcdfghjklmnprstvwz" for vowel in ("a", "e", "i", "o", "u", "an", "er")]
# The amount of a real call with each outcome, and the range of the made-up ones.
_AMOUNTS = {"allow": (55.25, 1, 200), "escalate": (900.25, 201, 1_000), "deny": (5_000.25, 2_500, 90_000)}


def pay(amount: float, payee: str, note: str) -> float:
    """Pays."""
    return amount


class Payer:
    name = "payer"

    async def invoke(self, request: AgentRequest, run_context: HarnessRunContext) -> AgentResult:
        for number, arguments in enumerate(request.input):
            call = CallRequest(id=f"call{number}", tool="pay", arguments=arguments)
            await run_context.calls.call(call, run_context.view.tools["pay"].tool.ainvoke)
        return AgentResult(output=None)

    def stream(self, request: AgentRequest, run_context: HarnessRunContext) -> AsyncIterator[AgentEvent]:
        raise NotImplementedError


def grow(store: Store, size: int) -> None:
    """To `size` certificates, with a tenth as many runs and a thread of a hundredth as many calls."""
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_grow(store, Path(folder), size, random.Random(0)))
    chain.seal(store)


async def _grow(store: Store, folder: Path, size: int, chance: random.Random) -> None:
    harness = Harness(store=store)
    Demo(harness, folder)
    harness.register_agent(Payer())
    harness.install_tools(pay)
    async with harness:
        await _publish(harness, store, max(3, size // 50_000))
        for amount, _, _ in _AMOUNTS.values():
            await harness.agents.invoke("clerk2", [{"amount": amount, "payee": "PAYEE", "note": "NOTE"}])
        with store.read() as tx:
            samples = certificates.search(tx, CertificateFilter(agent="clerk2", kind="call"))
            count = size - chain.state(tx).length - chain.state(tx).unsealed - REAL_RUNS - size // 100
        _make_up(store, samples, count, chance)
        calls = [_arguments("allow", chance) for _ in range(size // 100)]
        await harness.agents.invoke("clerk3", calls, thread_id=LONG_THREAD, user_id="user3")
        for number in range(REAL_RUNS):
            outcome = "escalate" if number < PAUSED else _outcome(chance, ("allow", "deny"))
            arguments = [_arguments(outcome, chance)]
            await harness.agents.invoke(f"clerk{number % AGENTS}", arguments, user_id=f"user{number}")


async def _publish(harness: Harness, store: Store, times: int) -> None:
    """Each publish revises one more agent."""
    with store.read() as tx:
        examples = [Source(*file) for file in history.source_texts(tx, history.live_files(tx)).items()]
    for publish in range(times):
        revised = [(n, n < publish) for n in range(AGENTS)]
        text = "".join(
            AGENT.format(number=n, revision=1 + new, limit=1_000 + n + new, more=BY_PAYEE * (n == 3))
            for n, new in revised
        )
        sources = [*examples, Source("clerks.cc2", text)]
        change = Change(files=analyze(sources).require_program(), sources=sources)
        (await publish_with_app(harness.composer, change)).unless_refused()


def _outcome(chance: random.Random, among: Sequence[str] = ("allow", "deny", "escalate")) -> str:
    return chance.choices(among, (90, 8, 2)[: len(among)])[0]


def _arguments(outcome: str, chance: random.Random) -> dict[str, Any]:
    surname = "".join(chance.choices(_SYLLABLES, k=3)).title()
    note = " ".join([*chance.sample(_WORDS.split(), 3), f"no. {chance.randrange(10**7)}"])
    amount = chance.randrange(*_AMOUNTS[outcome][1:]) + 0.5
    return {"amount": amount, "payee": f"{chance.choice(_NAMES.split())} {surname}", "note": note}


def _make_up(store: Store, samples: Sequence[Certificate], count: int, chance: random.Random) -> None:
    forms = {each.outcome: each for each in samples}
    start, pace = time.time() - DAYS * 86_400, (DAYS * 86_400 - 3_600) / count
    with store.read() as tx:
        model, registry = runs.get(tx, forms["allow"].run or ""), Registry(store)
        digests = {f"clerk{number}": _digests(tx, registry, f"clerk{number}") for number in range(AGENTS)}
    for batch in _ranges(range(count), 10_000):
        with store.write() as tx:
            for numbers in _ranges(batch, CALLS_A_RUN):
                began = start + numbers.start * pace
                run = model._replace(
                    id=f"run_{round(began * 1e6):013x}{chance.getrandbits(24):06x}",
                    agent=BUSY_AGENT if chance.random() < 1 / 3 else f"clerk{chance.randrange(AGENTS)}",
                    revision="1",
                    user_id=f"user{int(chance.paretovariate(0.3)) % USERS}",
                    started_at=began,
                    updated_at=began,
                    ended_at=began,
                    last_certificate=None,
                )
                runs.insert(tx, run)
                follows, renamed = None, dict(zip(digests["clerk2"], digests[run.agent], strict=False))
                for number in numbers:
                    sample = forms[_outcome(chance)]
                    arguments = _arguments(sample.outcome, chance)
                    if number in (10, 500, 900):
                        arguments["payee"] = RARE_TEXT
                    follows = _call(tx, sample, renamed, run, arguments, start + number * pace, follows, chance)
        chain.seal(store)


def _digests(tx: Transaction, registry: Registry, agent: str) -> list[str]:
    """Those by which a certificate names the agent's plan and its clauses."""
    view = registry.agent(tx, agent, registry.current(tx))
    assert view is not None
    return [view.digest, *(Origin.of(rule).key for rule in view.verdict_plan.rules)]


def _call(
    tx: Transaction,
    sample: Certificate,
    renamed: Mapping[str, str],
    run: runs.RunRow,
    arguments: dict[str, Any],
    at: float,
    follows: str | None,
    chance: random.Random,
) -> str:
    text = sample.text.replace(str(_AMOUNTS[sample.outcome][0]), str(arguments["amount"]))
    text = text.replace("PAYEE", arguments["payee"]).replace("NOTE", arguments["note"]).replace("clerk2", run.agent)
    for old, new in renamed.items():
        text = text.replace(old, new)
    data = json.loads(text)["data"]
    ids = {"step": f"call_{chance.getrandbits(80):020x}", "call_id": f"{chance.getrandbits(48):012x}", "thread": run.id}
    about = {name: data.pop(name) for name in ("outcome", "sentence", "agent", "generation", "rule")}
    about["revision"], about["run"] = data["revision"], data["run"] = run.revision, run.id
    return certificates.append(tx, time=at, kind="call", portable=data | ids, follows=follows, **about).reference


def _ranges(whole: range, size: int) -> Iterator[range]:
    return (whole[start : start + size] for start in range(0, len(whole), size))
