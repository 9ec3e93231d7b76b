"""Revoking an agent or one of its tools, and lifting that. Neither publishes a generation."""

from contextlib import suppress
from dataclasses import dataclass

from cc2.errors import BadInput, Cc2Error, Refused

from ..registry import Registry, Revocation, Stale, bindings, history, revocations, subject_of
from ..review import MAX_RUNS, PinnedRun
from ..runs import reads
from ..store import Store, Transaction, certificates
from ..store.repositories.registry import registry_state
from ..store.repositories.registry import revocations as revocation_rows
from . import members, reach
from .previews import ActionPreview, live_runs_sentence


@dataclass(frozen=True, slots=True)
class RevocationResult:
    """The certificate of a revocation or of its lifting, and the live runs that it reaches."""

    certificate: str
    sentence: str
    runs: tuple[PinnedRun, ...]


def revoke(
    store: Store,
    agent: str,
    *,
    tool: str | None = None,
    reason: str = "",
    reviewer: str = "",
    expected_revision: str | None = None,
) -> RevocationResult:
    """Once this returns, no worker starts a run or a call that it covers, in any revision."""
    with store.write() as tx:
        generation, revision = _lock_agent(tx, agent, tool)
        if expected_revision not in (None, revision):
            raise Stale(f"{agent} is now at revision {revision}, not {expected_revision}; nothing was changed")
        _require_not_revoked(tx, agent, tool)
        sentence = f"{subject_of(agent, tool)} is revoked{history.attribution(reason, reviewer)}"
        certificate = _certify(tx, "revoked", sentence, agent, revision, generation, tool, reason, reviewer)
        row = revocation_rows.RevocationRow(agent, tool or "", tx.now(), reason, reviewer, certificate)
        revocation_rows.insert(tx, row)
    return _result(store, agent, certificate)


def preview_revoke(tx: Transaction, registry: Registry, agent: str) -> ActionPreview:
    status = history.status(tx, "agent", agent)
    _require_not_revoked(tx, agent, None)
    runs = reach.runs_reached(tx, registry, agent)
    effects = [
        "What you revoke is denied from the next call on, in every revision. A call in flight finishes.",
        live_runs_sentence(len(runs), ", but cannot make those calls"),
        "Each live run of its coalitions is proved again without that, and pauses with the result.",
        "If you revoke the whole agent, no new run of it or of its coalitions starts.",
        "No generation is published. It holds until someone lifts it.",
    ]
    known = {tool.name: tool.note for tool in reach.tools_of(tx, registry, agent, runs)}
    revoked = dict.fromkeys(registry.revoked_tools(tx, agent), "already revoked")
    return ActionPreview(
        effects=effects,
        expected={"expected_revision": status.revision},
        tools=[tool for tool in known if tool not in revoked],
        tool_notes={tool: note for tool, note in (known | revoked).items() if note},
        runs=list(runs),
    )


def unknown_tool_warning(registry: Registry, agent: str, tool: str) -> str | None:
    """An unknown tool is no error: an agent may see tools that no plan names, and a revocation must not wait."""
    with registry.store.read() as tx:
        known = [each.name for each in reach.tools_of(tx, registry, agent, reach.runs_reached(tx, registry, agent))]
    return f"{agent} declares no tool {tool}; it declares {', '.join(known)}" if known and tool not in known else None


def lift(
    store: Store,
    agent: str,
    *,
    tool: str | None = None,
    reason: str = "",
    reviewer: str = "",
    expected_certificate: str | None = None,
) -> RevocationResult:
    """Lifts exactly one revocation: that of the tool, or that of the whole agent."""
    with store.write() as tx:
        generation, revision = _lock_agent(tx, agent, tool)
        revocation = _require_revoked(tx, agent, tool)
        if expected_certificate not in (None, revocation.certificate):
            raise Stale(f"since then, {revocation.sentence}; nothing was changed")
        revocation_rows.remove(tx, agent, tool or "")
        sentence = f"{subject_of(agent, tool)} is no longer revoked{history.attribution(reason, reviewer)}"
        certificate = _certify(tx, "lifted", sentence, agent, revision, generation, tool, reason, reviewer)
    return _result(store, agent, certificate)


def preview_lift(tx: Transaction, registry: Registry, agent: str, tool: str | None) -> ActionPreview:
    history.status(tx, "agent", agent)
    revocation = _require_revoked(tx, agent, tool)
    effects = [f"Now {revocation.sentence}.", "Once that is lifted, each run's own rules judge these calls again."]
    effects += [f"Still, {each.sentence}." for each in revocations.active(tx, agent) if each.tool != tool]
    runs = list(reach.runs_reached(tx, registry, agent))
    return ActionPreview(effects=effects, expected={"expected_certificate": revocation.certificate}, runs=runs)


def _lock_agent(tx: Transaction, agent: str, tool: str | None) -> tuple[int, str | None]:
    """Locks the registry and starts a new edition. Returns the generation, and the agent's latest revision."""
    if tool == "":
        raise BadInput("a tool's name cannot be empty; leave it out to mean the whole agent")
    generation = registry_state.lock(tx).generation
    binding = bindings.latest(tx, "agent", agent, generation)
    if binding is None:
        if coalition := bindings.latest(tx, "coalition", agent, generation):
            members = ", ".join(coalition.plan.agents)
            raise BadInput(f"{agent} is a coalition: retire it, or revoke one of its members ({members})")
        raise history.unknown_name(tx, agent)
    registry_state.advance(tx, generation)
    return generation, binding.revision


def _require_not_revoked(tx: Transaction, agent: str, tool: str | None) -> None:
    if any(found.tool == tool for found in revocations.active(tx, agent)):
        raise Refused(f"{subject_of(agent, tool)} is already revoked")


def _require_revoked(tx: Transaction, agent: str, tool: str | None) -> Revocation:
    active = {found.tool: found for found in revocations.active(tx, agent)}
    if tool not in active:
        others = "".join(f"; {subject_of(agent, other)} is" for other in active)
        raise Refused(f"{subject_of(agent, tool)} is not revoked{others}")
    return active[tool]


def _certify(
    tx: Transaction,
    outcome: str,
    sentence: str,
    agent: str,
    revision: str | None,
    generation: int,
    tool: str | None,
    reason: str,
    reviewer: str,
) -> str:
    data = {"tool": tool, "reason": reason, "reviewer": reviewer}
    return certificates.append(
        tx,
        kind="revoke",
        outcome=outcome,
        sentence=sentence,
        data=data,
        agent=agent,
        revision=revision,
        generation=generation,
    ).id


def _result(store: Store, agent: str, certificate: str) -> RevocationResult:
    """Comes after the commit, so that the registry's lock is not held for it, or for the coalitions' new proofs."""
    registry = Registry(store)
    with store.read() as tx:
        sentence = certificates.get(tx, certificate).sentence
        runs = [reads.run(tx, run) for run in list(reach.runs_reached(tx, registry, agent))[:MAX_RUNS]]
    for run in (each for each in runs if agent in each.members):
        # The revocation holds already, and a run that this does not reach takes it in before its next step.
        with suppress(Cc2Error):
            members.take_in_revocations(registry, run.id)
    return RevocationResult(certificate, sentence, tuple(map(PinnedRun.of, runs)))
