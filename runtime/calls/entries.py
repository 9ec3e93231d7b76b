"""What a run writes in one commit, and the condition on which the store takes it."""

from sqlalchemy import bindparam, case, literal_column, update

from ..registry import state as registry_state
from ..registry.revocations import NOT_REVOKED
from ..runs.lifecycle.acquire import RunClaim
from ..runs.stored.rows import SAVE_STEP, outcome_columns, step_row
from ..store.audit import certificates, chain
from ..store.fenced_write import FencedWrite
from ..store.keys import Key
from ..store.run_tables import RUNS, STEPS
from ..store.statements import Statement
from .decisions import CertifiedDecision
from .interfaces import JournalEntry
from .steps import StepRecord
from .values.storable import dumps

_run = RUNS.c
_HELD = (
    update(RUNS)
    .where(_run.id == bindparam("run"), _run.epoch == bindparam("held"), _run.state == literal_column("'running'"))
    .values(last_certificate=bindparam("follows"), updated_at=bindparam("now"))
    # A write that had to wait must not shorten a lease that has been renewed since.
    .values(lease_until=case((_run.lease_until > bindparam("until"), _run.lease_until), else_=bindparam("until")))
)
_FENCE, _FENCE_UNLESS_REVOKED = Statement(_HELD), Statement(_HELD.where(NOT_REVOKED))
_END_CALL = Statement(
    update(STEPS)
    .where(STEPS.c.id == bindparam("step"), STEPS.c.version == bindparam("was"))
    .values({name: bindparam(name) for name in ("state", "sentence", "result", "facts", "kept", "ended_at")})
    .values(open_since=bindparam("open_since"))
    .values(updated_at=bindparam("now"), version=STEPS.c.version + literal_column("1"))
)


def step_batch(
    ticket: RunClaim,
    entry: JournalEntry,
    follows: str | None,
    now: float,
    lease_until: float | None,
    *,
    revocable: bool,
) -> tuple[FencedWrite, StepRecord, str | None]:
    """Also gives the step as changed, and the thread's last certificate from then on.

    It applies only while the run is ours and is going on and, if it is `revocable`, the step's tool is not revoked.
    """
    changes, issued = entry.changes, None
    if (ruling := entry.decision) is not None:
        issued = _certificate(ticket, entry, ruling, follows, now)
        changes = {"sentence": ruling.sentence, "rule": ruling.rule, "certificate": issued.id, **changes}
        follows = issued.reference
    step = entry.step.changed(now, **changes)
    fence = {"run": ticket.run_id, "held": ticket.epoch, "follows": follows, "now": now, "until": lease_until}
    if revocable:
        fence["actor"], fence["tool"] = step.actor, step.tool
        batch = FencedWrite(_FENCE_UNLESS_REVOKED, fence, shares=registry_state.LOCK)
    else:
        batch = FencedWrite(_FENCE, fence)
    if issued is not None:
        batch.add(chain.APPEND, issued.row)
    batch.add(SAVE_STEP, step_row(step, ticket.key))
    return batch, step, follows


def outcome_batch(entry: JournalEntry, now: float, key: Key | None) -> tuple[FencedWrite, StepRecord]:
    """The step's version is the fence, as losing the run changes every call in flight."""
    step = entry.step.changed(now, **entry.changes)
    values = {
        "step": step.id,
        "was": entry.step.version,
        "state": step.state,
        "sentence": step.sentence,
        "facts": dumps(step.facts),
        **outcome_columns(step, key),
        "now": now,
        "ended_at": step.ended_at,
        "open_since": now if step.open else None,
    }
    return FencedWrite(_END_CALL, values), step


def _certificate(
    ticket: RunClaim, entry: JournalEntry, ruling: CertifiedDecision, follows: str | None, now: float
) -> certificates.IssuedCertificate:
    step = entry.step
    data = {"step": step.id, "thread": ticket.thread, **ruling.data}
    if step.tool:
        data["call_id"], data["tool"] = step.call_id, step.tool
        data["arguments"] = entry.changes.get("arguments", step.arguments)
    if ticket.pin.team is not None:
        data["coalition"] = ticket.pin.name
    portable = None if ruling.actor is None else {"gates": data.pop("gates"), **ruling.actor.citation}
    return certificates.issue(
        now,
        kind=ruling.kind,
        outcome=ruling.outcome,
        sentence=ruling.sentence,
        data=data,
        agent=step.actor,
        revision=step.revision or None,
        generation=ticket.pin.generation,
        run=ticket.run_id,
        rule=ruling.rule,
        follows=follows,
        portable=portable,
    )
