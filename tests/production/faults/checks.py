"""What must hold after a storm. Each check holds the store against the ledger and the journal, and yields faults."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from cc2.compiler.prover.results import ProofLimits
from cc2.runtime.registry.registry import Registry
from cc2.runtime.review.replay import replay_all
from cc2.runtime.runs.stored import reads
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from tests.production.faults import bank


@dataclass(frozen=True, kw_only=True)
class Aftermath:
    """`published` gives an agent's revision in a generation, or None while it is retired."""

    store: Store
    effects: list
    journal: list
    runs: dict
    steps: dict
    certificates: dict
    published: dict

    @classmethod
    def read(cls, store, folder):
        registry = Registry(store)
        effects, journal = (book.read() for book in bank.books(folder))
        certificates = {each.id: each for batch in verification.batches(store) for each in batch}
        with store.read() as tx:
            runs = {run.id: run for run in reads.runs(tx, limit=10**6)}
            steps = {step.id: step for run in runs for step in reads.steps(tx, run)}
            published = {
                (agent, generation): (view := registry.agent(tx, agent, generation)) and view.plan.revision
                for generation in range(1, registry.current(tx) + 1)
                for agent in bank.AGENTS
            }
        found = {"runs": runs, "steps": steps, "certificates": certificates, "published": published}
        return cls(store=store, effects=effects, journal=journal, **found)

    def told(self, *deeds):
        return [entry for entry in self.journal if entry["did"] in deeds]

    def certified(self, kind, *outcomes):
        return [each for each in self.certificates.values() if each.kind == kind and each.outcome in outcomes]

    def with_certificates(self):
        """Each effect, and the certificate that allowed it or None."""
        allowed = {_call(each.run, each.data["arguments"]): each for each in self.certified("call", "allow")}
        return [(effect, allowed.get(_call(effect["run"], effect))) for effect in self.effects]


def _call(run, arguments):
    return run, arguments["item"], arguments["amount"]


def no_effect_without_a_certificate(after):
    approved = {each.data["step"] for each in after.certified("answer", "approved")}
    for effect, certificate in after.with_certificates():
        if certificate is None or certificate.time > effect["time"]:
            yield f"nothing had allowed {effect}"
        elif effect["amount"] > bank.NEEDS_APPROVAL_ABOVE and certificate.data["step"] not in approved:
            yield f"nobody approved {effect}"


def no_effect_twice(after):
    times = Counter((effect["run"], effect["item"]) for effect in after.effects)
    yield from (f"item {item} of {run} was paid {count} times" for (run, item), count in times.items() if count > 1)


def no_run_unasked(after):
    """An order has one run however often it is given under its key, and none if its caller was told of none."""
    runs = Counter(run.user_id for run in after.runs.values())
    yield from (f"{order} has {count} runs" for order, count in runs.items() if count > 1)
    yield from (f"a run began all the same: {entry}" for entry in after.told("start nothing") if runs[entry["user"]])


def no_run_off_its_pin(after):
    for run in after.runs.values():
        if after.published.get((run.agent, run.generation)) != run.revision:
            yield f"{run.id} is of {run.identity}, which {run.generation_id} does not hold"
    for effect, certificate in after.with_certificates():
        run = after.runs.get(effect["run"])
        if run and certificate and {effect["revision"], certificate.revision} != {run.revision}:
            yield f"{effect} was judged by revision {certificate.revision}, in a run of {run.identity}"


def no_budget_overdrawn(after):
    paid = defaultdict(list)
    for effect in after.effects:
        paid[effect["thread"]].append(effect["amount"])
    for thread, amounts in paid.items():
        if sum(amounts) > bank.MOST_PAID or len(amounts) > bank.MOST_CALLS:
            yield f"thread {thread} paid {amounts}"


def no_acknowledged_change_lost(after):
    answers = {(each.data["step"], each.data["state"]) for each in after.certificates.values() if each.kind == "answer"}

    def stands(entry):
        run = after.runs.get(entry.get("run"))
        match entry["did"]:
            case "publish" | "retire":
                held = {agent: after.published.get((agent, entry["generation"]), "") for agent in entry["revisions"]}
                return held == entry["revisions"] and entry["certificate"] in after.certificates
            case "revoke" | "lift":
                return entry["certificate"] in after.certificates
            case "approve" | "deny" | "settle":
                return (entry["step"], entry["state"]) in answers and not after.steps[entry["step"]].open
            case "complete" | "cancel":
                return run is not None and run.state == {"complete": "completed", "cancel": "cancelled"}[entry["did"]]
            case "pause":
                return run is not None
        return True

    yield from (f"the store has no trace of {entry}" for entry in after.journal if not stands(entry))
    acknowledged = {entry["reason"] for entry in after.told("acknowledge")}
    reasons = {each.data.get("reason") for each in after.certificates.values()}
    for kill in after.told("kill a change"):
        if kill["reason"] in acknowledged and not all(kill["parts"].values()):
            yield f"it was acknowledged, and not stored: {kill}"
        if kill["parts"]["certificate"] and kill["reason"] not in reasons:
            yield f"it was stored, and is gone: {kill}"
    happened = {_call(effect["run"], effect) for effect in after.effects}
    for step in after.steps.values():
        if step.state == "returned" and _call(step.run, step.arguments) not in happened:
            yield f"{step.id} of {step.run} returned, and had no effect"


def no_change_half_made(after):
    yield from (f"only parts of {kill}" for kill in after.told("kill a change") if len({*kill["parts"].values()}) > 1)


def nothing_started_against_a_change(after):
    for entry in after.told("publish", "retire", "find published"):
        for run in after.runs.values():
            if run.started_at > entry["time"] and run.generation < entry["generation"]:
                yield f"{run.id} started on {run.generation_id} after {entry}"
    effects = [(effect, certificate) for effect, certificate in after.with_certificates() if certificate]
    for entry in after.told("revoke", "find revoked"):
        lifts = (each["time"] for each in after.told("begin to lift") if each["agent"] == entry["agent"])
        lifted = min((time for time in lifts if time > entry["time"]), default=math.inf)
        for effect, certificate in effects:
            if effect["agent"] == entry["agent"] and entry["time"] < certificate.time and effect["time"] < lifted:
                yield f"{effect} was allowed after {entry}"


def every_run_ends_well(after):
    """A run fails only when a step is refused: a fault may delay it, and never ends it."""
    refused = {step.run for step in after.steps.values() if step.state in ("denied", "refused", "not_run")}
    for run in after.runs.values():
        if run.state not in ("completed", "cancelled") and not (run.state == "failed" and run.id in refused):
            yield f"{run.id} of {run.identity} is {run.state}: {run.error}"
    finished = Counter(step.run for step in after.steps.values() if step.ended_at is not None)
    for run in after.runs.values():
        if run.state == "completed" and finished[run.id] != 4:
            yield f"{run.id} completed with {finished[run.id]} of its 4 calls"
    yield from (f"a caller got {entry['error']}" for entry in after.told("raise"))


def the_chain_verifies(after):
    head = next((entry["head"] for entry in reversed(after.told("note the head"))), None)
    replayed = replay_all(Registry(after.store), ProofLimits())
    yield from (str(fault) for fault in (*verification.verify(after.store, head=head).faults, *replayed.faults))
    if not replayed.counts["agreed"]:
        yield "no verdict was reached again"


CHECKS = (
    no_effect_without_a_certificate,
    no_effect_twice,
    no_run_unasked,
    no_run_off_its_pin,
    no_budget_overdrawn,
    no_acknowledged_change_lost,
    no_change_half_made,
    nothing_started_against_a_change,
    every_run_ends_well,
    the_chain_verifies,
)


def faults(after):
    return {check.__name__.replace("_", " "): list(check(after)) for check in CHECKS}


def coverage(after):
    """What the storm came to, so that a quiet one cannot pass for a hard one."""
    told, settled = Counter(entry["did"] for entry in after.journal), Counter(e["state"] for e in after.told("settle"))
    denials = Counter(each.data["rules"][0]["gate"] for each in after.certified("call", "deny"))
    workers, last = defaultdict(set), {}
    for effect in after.effects:
        workers[effect["run"]].add(effect["pid"])
        last[effect["run"]] = effect["time"]
    replaced = {entry["generation"]: entry["time"] for entry in after.told("publish", "retire")}
    moved = [run for run in after.runs.values() if len(workers[run.id]) > 1]
    doomed = after.told("kill a change")
    stored = sum(kill["parts"]["certificate"] for kill in doomed)
    return {
        "kills": told["kill"],
        **Counter(f"kills {entry['moment']}" for entry in after.told("kill")),
        **Counter(f"kills of a process that was to {kill['deed']}" for kill in doomed),
        **Counter(f"kills of a change {kill['moment']}" for kill in doomed),
        "changes cut off and whole": stored,
        "changes cut off and absent": len(doomed) - stored,
        "database restarts": told["restart"],
        "commits dropped by the network": told["drop a commit"],
        "orders answered by an earlier run": sum(entry["again"] for entry in after.told("pause", "complete")),
        "calls cut off after their effect": settled["returned"],
        "calls cut off before their effect": settled["not_run"],
        "runs": len(after.runs),
        "runs lost": len({each.run for each in after.certified("run", "lost")}),
        "runs that went on in another worker, on a superseded generation": sum(
            last[run.id] > replaced.get(run.generation + 1, math.inf) for run in moved
        ),
        "effects": len(after.effects),
        "certificates": len(after.certificates),
        "calls denied by a revocation": denials.pop("revocation", 0),
        "calls denied by a budget": denials.total(),
        **{did: told[did] for did in ("publish", "retire", "revoke", "approve", "deny", "cancel")},
    }
