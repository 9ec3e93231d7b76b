"""Taking hold of a run, new or resumed. Each way is one transaction, and gives a ticket."""

from __future__ import annotations

import random
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import bindparam, select, update

from cc2.compiler.model.plans import EMIT_EVENT
from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.calls.history import APPEND_EVENT, ThreadHistory
from cc2.runtime.calls.steps import StepRecord
from cc2.runtime.calls.values.masking import SecretMasker
from cc2.runtime.calls.values.storable import readable, step_id
from cc2.runtime.gate.questions import Situation
from cc2.runtime.gate.thread.events import Event, RunStarted
from cc2.runtime.gate.thread.reports import refuse_undoing, run_started
from cc2.runtime.registry.errors import AgentNotFound
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.keys import ENCRYPTED, Key
from cc2.runtime.store.run_tables import PINS, RUNS, STEPS
from cc2.runtime.store.statements import Statement, insert_missing, insert_row
from cc2.runtime.store.transactions import Transaction

from ..contract import AgentRuntime, EmittedEvent
from ..errors import ThreadBusy
from ..leases.expiry import current_row
from ..pins import Pin
from ..runtimes import version_of
from ..stored.inputs import input_as_json, restored_input, stored_input
from ..stored.rows import cut_off_steps, find_step, save_step
from ..stored.threads import (
    SAVE_SECRET,
    encrypt_thread,
    enter_thread,
    require_tenant,
    secret_rows,
    thread_key,
    thread_secrets,
)

if TYPE_CHECKING:
    from ..services import RunServices

LONGEST_NAME = 256
RESUMABLE = ("paused", "lost")

_INSERT = insert_missing(RUNS)
_INSERT_PIN = insert_row(PINS)
_HOLDER = Statement(select(RUNS).where(RUNS.c.live_thread == bindparam("thread")))
_TAKEN = Statement(
    select(STEPS.c.id, STEPS.c.number, STEPS.c.tool, STEPS.c.state)
    .where(STEPS.c.run == bindparam("run"))
    .order_by(STEPS.c.number)
)
_CLAIM = Statement(
    update(RUNS)
    .where(RUNS.c.id == bindparam("run"))
    .values({name: bindparam(name) for name in ("state", "ready", "worker", "epoch", "lease_until", "updated_at")})
)


class StartRequest(NamedTuple):
    """`inherited` are the secrets of the run from inside which this one is started."""

    name: str
    input: Any
    thread_id: str | None
    event: str | None
    facts: Mapping[str, Any] | None
    user_id: str | None
    tenant_id: str | None
    inherited: Sequence[Any] = ()


@dataclass(slots=True, kw_only=True)
class RunClaim:
    """One process's hold on a run, until it next pauses or ends. `earlier` is the row that a resumed run had.

    `unwritten` is its row as it was put in the store's backlog, with the receipt. `key` is set on an encrypted
    thread. `salt` goes into each digest of a call's arguments, so that none can confirm a guess at a secret.
    """

    run_id: str
    thread_id: str | None
    epoch: int
    pin: Pin
    runtime: AgentRuntime
    situation: Situation
    event: str | None
    masks: SecretMasker
    history: ThreadHistory
    key: Key | None = None
    salt: tuple[str, ...] = ()
    earlier: Any = None
    unwritten: tuple[dict[str, Any], int] | None = None
    steps: set[str] = field(default_factory=set)
    last_number: int = 0
    emitted: list[EmittedEvent] = field(default_factory=list)

    @property
    def thread(self) -> str:
        return self.thread_id or self.run_id

    def secret_rows(self) -> list[dict[str, str]]:
        """For `SAVE_SECRET`: the secrets that the run has met and the store lacks."""
        return [] if self.key is None else secret_rows(self.key, self.thread, self.masks.unsaved)


def checked_name(what: str, value: object) -> str | None:
    """Ids are compared as text, so one that the store would have to alter is refused."""
    if value is None:
        return None
    text = str(value)
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise BadInput(f"{what} must be 1 to {LONGEST_NAME} printable characters")
    return text


def holder_of(tx: Transaction, thread: str) -> Any:
    return tx.one(_HOLDER, thread=thread)


def begin_unwritten(services: RunServices, start: StartRequest) -> RunClaim | None:
    """In memory, a run with no thread or facts needs no transaction until it makes a call or somebody looks."""
    store, backlog = services.store, services.store.backlog
    if backlog is None or start.thread_id is not None or start.facts is not None or store.closed:
        return None
    version, admitted = services.admitted
    if version != backlog.version or (pin := admitted.get(start.name)) is None:
        with store.read() as tx:
            if version != backlog.version:
                version, admitted = services.admitted = backlog.version, {}
            pin = admitted[start.name] = _admit(tx, services, start.name)
    if pin.team is not None or _has_secrets(services, pin, start.input, start.inherited):
        return None
    ticket = _ticket(services, pin, start)
    row = _row(services, ticket, time.time(), None)
    if (receipt := backlog.add(_INSERT, row, version)) is None:
        return None
    ticket.unwritten = (row, receipt)
    return ticket


def claim_new(tx: Transaction, services: RunServices, start: StartRequest) -> RunClaim:
    pin = _admit(tx, services, start.name)
    opening = _opening(tx, services, pin, start.facts)
    if start.thread_id is not None:
        enter_thread(tx, start.thread_id, start.tenant_id)
    ticket = _ticket(services, pin, start)
    _protect(tx, services, ticket, start.input, start.inherited)
    ticket.salt = () if ticket.key is None else (ticket.key.salt,)
    row = _row(services, ticket, tx.now(), services.heartbeat.deadline())
    while not tx.run(_INSERT, **row):
        if (holder := holder_of(tx, ticket.thread)) is not None:
            raise ThreadBusy(_busy(holder, tx.now()))
    history = ticket.history
    if start.thread_id is not None:
        history.catch_up(tx)
        _append(tx, ticket, history.loose_ends(tx))
    if opening.facts and history.overall.position:
        refuse_undoing(history.overall, opening)
    if opening.facts or history.overall.position:
        _append(tx, ticket, [opening])
    if pin.team is not None:
        _open_coalition(tx, ticket)
    return ticket


def claim_existing(
    tx: Transaction, services: RunServices, run_id: str, states: Collection[str], answer: Any = None
) -> RunClaim:
    row = current_row(tx, run_id)
    if row.live_thread is None:
        raise ThreadBusy(f"run {run_id} cannot be resumed, as it is already {row.state}")
    if row.state not in RESUMABLE or not (row.state in states or (row.ready and "ready" in states)):
        raise ThreadBusy(f"run {run_id} of {row.agent} on thread {row.live_thread} has already been taken up")
    if unknown := cut_off_steps(tx, run_id):
        step = unknown[0]
        raise Refused(f"run {run_id} waits for a person to say whether {step.tool} took effect: cc2 settle {step.id}")
    pin = services.pins.at(tx, row.generation, row.kind, row.agent)
    services.pins.check_resumable(tx, pin)
    given = restored_input(row.input, thread_key(tx, row.live_thread))
    ticket = RunClaim(
        run_id=run_id,
        thread_id=row.thread_id,
        epoch=row.epoch + 1,
        pin=pin,
        runtime=services.runtimes.for_resume(
            pin, row.behavior, name=row.runtime, version=row.graph_version, run_id=run_id
        ),
        situation=Situation(behavior=row.behavior, input=given, user=row.user_id, tenant=row.tenant_id),
        event=row.event,
        masks=SecretMasker(services.redactor, inputs=pin.secret_inputs),
        history=_history(services, pin, row.live_thread),
        earlier=row,
    )
    _protect(tx, services, ticket, answer)
    # A run that began in clear keeps the digests by which its calls are stored.
    ticket.salt = (ticket.key.salt,) if ticket.key and row.input.startswith(ENCRYPTED) else ()
    lease = {"worker": services.composer.worker_id, "lease_until": services.heartbeat.deadline()}
    tx.run(_CLAIM, run=run_id, state="running", ready=False, epoch=ticket.epoch, updated_at=tx.now(), **lease)
    ticket.history.catch_up(tx)
    _append(tx, ticket, ticket.history.loose_ends(tx))
    for taken in tx.all(_TAKEN, run=run_id):
        ticket.steps.add(taken.id)
        ticket.last_number = taken.number
        if (taken.tool, taken.state) == (EMIT_EVENT, "returned") and (emit := find_step(tx, taken.id)):
            ticket.emitted.append(EmittedEvent(emit.notes.event or "", emit.arguments))
    return ticket


def resumable_on(tx: Transaction, thread: str, name: str, tenant: str | None) -> str:
    """The run that resuming this agent on this thread means. With no tenant given, it goes on as its own."""
    if (holder := holder_of(tx, thread)) is None:
        raise NotFound(f"thread {thread} has no paused run to resume")
    if tenant is not None:
        require_tenant(thread, holder.tenant_id, tenant)
    if holder.agent != name:
        raise ThreadBusy(f"thread {thread} is held by run {holder.id} of {holder.agent}, so {name} cannot resume it")
    return str(holder.id)


def _admit(tx: Transaction, services: RunServices, name: str) -> Pin:
    try:
        return services.pins.of(tx, *services.registry.admit(tx, name))
    except AgentNotFound:
        if not services.runtimes.is_registered(name):
            raise
    return services.pins.unspecified(tx, services.registry.current(tx), name)


def _opening(tx: Transaction, services: RunServices, pin: Pin, given: Mapping[str, Any] | None) -> RunStarted:
    declared = pin.gate().plan.facts if pin.team is None else pin.team.program.facts
    if given and any(name not in declared for name in given):
        declared = services.registry.program(tx, pin.generation).facts
    return run_started(declared, given)


def _history(services: RunServices, pin: Pin, thread: str) -> ThreadHistory:
    # Taken out, and put back only by a run that knows that all its writes were committed.
    return services.histories.take((thread, pin.key)) or ThreadHistory(pin, thread)


def _append(tx: Transaction, ticket: RunClaim, events: list[Event]) -> None:
    for row in ticket.history.rows(events, ticket.key):
        tx.send(APPEND_EVENT, **row)
    ticket.history.advance(events)


def _has_secrets(services: RunServices, pin: Pin, given: Any, inherited: Sequence[Any]) -> bool:
    """Whether a run needs an encrypted thread. `given` is its input, or the answer with which it is resumed."""
    if pin.secret_inputs or inherited:
        return True
    known = services.redactor
    return bool(known) and (copy := readable(given)) != known.value(copy)


def _protect(
    tx: Transaction, services: RunServices, ticket: RunClaim, given: Any, inherited: Sequence[Any] = ()
) -> None:
    """Gives the ticket its thread's key and secrets, if the thread is encrypted or has to be from here on."""
    pin, thread = ticket.pin, ticket.thread
    if ticket.thread_id is not None or ticket.earlier is not None:
        ticket.key = thread_key(tx, thread)
    if ticket.key is not None:
        ticket.masks = SecretMasker(services.redactor, thread_secrets(tx, thread), pin.secret_inputs)
    elif _has_secrets(services, pin, given, inherited):
        ticket.key = encrypt_thread(tx, thread, ticket.situation.tenant)
    else:
        return
    ticket.masks.encrypted = True
    for value in inherited:
        ticket.masks.add(value)
    ticket.masks.learn_input(input_as_json(ticket.situation.input, pin.secret_inputs))
    for row in ticket.secret_rows():
        tx.send(SAVE_SECRET, **row)
    ticket.masks.unsaved.clear()


def _ticket(services: RunServices, pin: Pin, start: StartRequest) -> RunClaim:
    behavior = services.runtimes.behavior(pin, start.event)
    # Ids sort by time, so that the newest runs are the end of an index.
    run_id = f"run_{time.time_ns() // 1000:013x}{random.getrandbits(24):06x}"
    return RunClaim(
        run_id=run_id,
        thread_id=start.thread_id,
        epoch=1,
        pin=pin,
        runtime=services.runtimes.for_start(pin, behavior),
        situation=Situation(behavior=behavior, input=start.input, user=start.user_id, tenant=start.tenant_id),
        event=start.event,
        masks=SecretMasker(services.redactor, inputs=pin.secret_inputs),
        history=ThreadHistory(pin, run_id) if start.thread_id is None else _history(services, pin, start.thread_id),
    )


def _row(services: RunServices, ticket: RunClaim, now: float, lease_until: float | None) -> dict[str, Any]:
    pin, situation = ticket.pin, ticket.situation
    text, whole = stored_input(situation.input, ticket.masks, ticket.key)
    return {
        "id": ticket.run_id,
        "thread_id": ticket.thread_id,
        "live_thread": ticket.thread,
        "kind": pin.kind,
        "agent": pin.name,
        "revision": pin.revision or "",
        "generation": pin.generation,
        "runtime": ticket.runtime.name,
        "graph_version": version_of(ticket.runtime),
        "behavior": situation.behavior,
        "event": ticket.event,
        "state": "running",
        "ready": False,
        "worker": services.composer.worker_id,
        "epoch": ticket.epoch,
        "lease_until": lease_until,
        "user_id": situation.user,
        "tenant_id": situation.tenant,
        "input": text,
        "input_whole": whole,
        "output": "null",
        "error": None,
        "last_certificate": None,
        "started_at": now,
        "updated_at": now,
        "ended_at": None,
    }


def _busy(holder: Any, now: float) -> str:
    state = "lost" if holder.lease_until is not None and holder.lease_until < now else holder.state
    advice = "resume it or cancel it first" if state in RESUMABLE else "wait for it or cancel it"
    return f"thread {holder.live_thread} is held by run {holder.id} of {holder.agent}, which is {state}; {advice}"


def _open_coalition(tx: Transaction, ticket: RunClaim) -> None:
    pin, run_id = ticket.pin, ticket.run_id
    assert pin.team is not None
    pinned = [{"run": run_id, "agent": name, "revision": each.gate.plan.revision} for name, each in pin.actors.items()]
    tx.run_many(_INSERT_PIN, pinned)
    broadcast = pin.team.broadcast()
    if not broadcast.facts:
        return
    _append(tx, ticket, [broadcast])
    sentence = f"{', '.join(broadcast.facts)} was broadcast to {', '.join(broadcast.to)}"
    details = {"facts": list(broadcast.facts), "to": list(broadcast.to)}
    where = {"agent": pin.name, "revision": pin.revision, "generation": pin.generation, "run": run_id}
    issued = certificates.append(tx, kind="broadcast", outcome="recorded", sentence=sentence, data=details, **where)  # type: ignore[arg-type]
    ticket.last_number = 1
    step = StepRecord(
        id=step_id(run_id, "broadcast"), run=run_id, kind="broadcast", actor=pin.name, number=1, details=details
    )
    save_step(tx, step.changed(tx.now(), state="applied", sentence=sentence, certificate=issued.id))
