"""Claims a new run or a paused one, in one transaction that also brings the thread's history up to date."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from cc2.compiler.model import EMIT_EVENT
from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.calls import SecretMasker, StepRecord, ThreadHistory, readable, step_id
from cc2.runtime.gate import Event, RunStarted, Situation, refuse_undoing, run_started
from cc2.runtime.registry import AgentNotFound, Registry
from cc2.runtime.store import ENCRYPTED, Key, ThreadErased, Transaction, certificates, hashing
from cc2.runtime.store.repositories import requesters, runs, secrets, snapshots, steps, threads
from cc2.runtime.store.repositories.erasing import erased_threads
from cc2.runtime.store.repositories.runs import RunRow

from ..claim import EmittedEvent, RunClaim
from ..contract import AgentRuntime
from ..errors import RuntimeUnavailable, ThreadBusy
from ..leases import current_row, guards_running_calls
from ..nesting import RunOwners
from ..pins import Pin
from ..runtimes import version_of
from ..said import said_in, said_in_answer
from ..services import RunServices
from ..stored import (
    RESUMABLE_STATES,
    caught_up,
    cut_off_steps,
    due_snapshot,
    encrypt_thread,
    enter_thread,
    event_rows,
    find_step,
    input_as_json,
    missing_endings,
    passed_down,
    reads,
    require_tenant,
    restored_input,
    save_step,
    secret_rows,
    thread_key,
    thread_secrets,
)
from .rows import starting_row

LONGEST_NAME = 256

ClaimedRun: TypeAlias = tuple[RunClaim, AgentRuntime]


class StartRequest(NamedTuple):
    """What a caller gives to start a run. A `nested` one is started inside another, whose secrets it inherits."""

    name: str
    input: Any
    thread_id: str | None
    event: str | None
    facts: Mapping[str, Any] | None
    user_id: str | None
    tenant_id: str | None
    inherited_secrets: Sequence[Any] = ()
    nested: bool = False
    # The `RunOwners` of that other run.
    outer: Sequence[Any] = ()
    # The name of the key that has asked for it, whichever user it names.
    key_name: str | None = None


def checked_name(what: str, value: object) -> str | None:
    """The id as text. Ids are compared as text, so one that the store would have to alter is refused."""
    if value is None:
        return None
    text = str(value)
    if not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise BadInput(f"{what} must be 1 to {LONGEST_NAME} printable characters")
    return text


def new_run_id() -> str:
    """Ids sort by time, so that the newest runs are the end of an index."""
    return f"run_{time.time_ns() // 1000:013x}{random.getrandbits(24):06x}"


def claim_new(
    tx: Transaction, services: RunServices, start: StartRequest, answer: Any = None, *, run_id: str | None = None
) -> ClaimedRun:
    """Stores a new run, pinned to the current generation. Raises `ThreadBusy` if its thread has a live run.

    `answer` is the value with which it resumes a thread that only its runtime knows to be paused.
    """
    entered = None if start.thread_id is None else enter_thread(tx, start.thread_id, start.tenant_id)
    pin = _pin_current(tx, services, start.name)
    started = starting_event(tx, services.registry, pin, start.facts)
    key = None if entered is None else entered()
    behavior = services.runtimes.behavior(pin, start.event)
    runtime = services.runtimes.for_start(pin, behavior)
    run_id = run_id or new_run_id()
    thread = start.thread_id or run_id
    situation = Situation(behavior=behavior, input=start.input, user=start.user_id, tenant=start.tenant_id)
    given = start.input if answer is None else answer
    key, masker = _protect_secrets(tx, services, pin, thread, key, situation, given, start.inherited_secrets)
    own = RunOwners(start.user_id, start.tenant_id, start.thread_id, (start.key_name,) if start.key_name else ())
    claim = RunClaim(
        run_id=run_id,
        thread_id=start.thread_id,
        epoch=1,
        pin=pin,
        situation=situation,
        event=start.event,
        history=_take_history(services, pin, thread),
        masker=masker,
        key=key,
        salt=() if key is None else (key.salt,),
        outer=passed_down(tx, RunOwners(*start.outer)).passed_to(own),
    )
    _insert_run(tx, services, claim, runtime)
    if start.thread_id is not None:
        _update_history(tx, claim)
    if started.facts or start.thread_id is not None:
        state = claim.history.overall
        if started.facts and state.position:
            refuse_undoing(state, started)
        if started.facts or state.position:
            _append_events(tx, claim, [started])
    # A later revision may read what was said on a named thread.
    if not start.nested and (start.thread_id is not None or pin.reads_past):
        _append_events(tx, claim, said_in(start.input, masker) if answer is None else said_in_answer(answer, masker))
    if pin.team is not None:
        start_coalition(tx, claim)
    return claim, runtime


def claim_existing(
    tx: Transaction,
    services: RunServices,
    run_id: str,
    answer: Any = None,
    only_if: Callable[[RunRow], bool] = lambda _: True,
    *,
    from_user: bool = False,
    answered_by: RunOwners | None = None,
) -> ClaimedRun:
    """Takes over a paused or lost run, on its own pin. `answer` is the value with which it is resumed.

    An answer `from_user` adds to `said()`, and those that it is `answered_by` join the run's requesters. Raises
    `ThreadBusy` if the run is in another state, or if `only_if` rejects its row once that is locked.
    """
    row = current_row(tx, run_id)
    if hashing.is_alias(row.thread):
        raise ThreadErased
    if row.is_guard:
        raise Refused(f"{run_id} is a guard, which nothing resumes: its own program asks for the call again")
    if row.live_thread is None:
        raise ThreadBusy(f"run {run_id} cannot be resumed, as it is already {row.state}")
    if row.state not in RESUMABLE_STATES or not only_if(row):
        raise ThreadBusy(f"run {run_id} of {row.agent} on thread {row.thread} has already been taken up")
    if unknown := cut_off_steps(tx, run_id):
        step = unknown[0]
        raise Refused(f"run {run_id} waits for a person to say whether {step.tool} took effect: cc2 settle {step.id}")
    pin = services.pins.at(tx, row.generation, row.kind, row.agent)
    services.pins.check_resumable(tx, pin)
    key = thread_key(tx, row.thread)
    runtime = services.runtimes.for_resume(
        pin, row.behavior, name=row.runtime, version=row.graph_version, run_id=run_id
    )
    if answered_by is not None:
        row = requesters.add(tx, row, [answered_by.user, *passed_down(tx, answered_by).requesters])
    given = restored_input(row.input, key, whole=bool(row.input_whole))
    situation = Situation(behavior=row.behavior, input=given, user=row.user_id, tenant=row.tenant_id)
    key, masker = _protect_secrets(tx, services, pin, row.thread, key, situation, answer)
    claim = RunClaim(
        run_id=run_id,
        thread_id=row.thread_id,
        epoch=row.epoch + 1,
        pin=pin,
        situation=situation,
        event=row.event,
        history=_take_history(services, pin, row.thread),
        masker=masker,
        key=key,
        # A run that began unencrypted keeps the unsalted digests by which its calls are stored.
        salt=(key.salt,) if key is not None and row.input.startswith(ENCRYPTED) else (),
        outer=RunOwners(row.outer_user, row.outer_tenant, row.outer_thread, requesters.names_in(row.requesters)),
        resumed_from=row,
    )
    lease_until = services.heartbeat.deadline()
    runs.claim(tx, run_id, epoch=claim.epoch, worker=services.composer.worker_id, lease_until=lease_until)
    _update_history(tx, claim)
    if from_user:
        _append_events(tx, claim, said_in_answer(answer, masker))
    _load_steps(tx, claim)
    return claim, runtime


def may_be_paused_elsewhere(tx: Transaction, services: RunServices, thread: str, name: str) -> bool:
    """Whether a thread that has no live run here may be paused in what the agent's runtime keeps for itself."""
    # A durable store knows every pause of a thread that has got anywhere in it.
    if tx.kind != "memory" and any(run.state != "failed" for run in reads.runs(tx, thread_id=thread)):
        return False
    pin = _pin_current(tx, services, name)
    with suppress(RuntimeUnavailable):
        return bool(getattr(services.runtimes.for_start(pin, None), "outlasts_store", False))
    return False


def run_to_resume(tx: Transaction, thread: str, name: str, tenant: str | None) -> str:
    """The id of the thread's live run, which must be of that agent and, if one is given, of that tenant."""
    if (live := runs.live_on_thread(tx, thread)) is None:
        erased_threads.refuse_if_erased(tx, thread)
        raise NotFound(f"thread {thread} has no paused run to resume")
    if tenant is not None:
        require_tenant(thread, live.tenant_id, tenant)
    if live.agent != name:
        raise ThreadBusy(f"thread {thread} is held by run {live.id} of {live.agent}, so {name} cannot resume it")
    return live.id


def _pin_current(tx: Transaction, services: RunServices, name: str) -> Pin:
    """Pins the agent or coalition of that name or, failing that, the registered runtime."""
    try:
        return services.pins.of(tx, *services.registry.admit(tx, name))
    except AgentNotFound:
        if not services.runtimes.is_registered(name):
            raise
    return services.pins.of_runtime(tx, services.registry.current(tx), name)


def starting_event(tx: Transaction, registry: Registry, pin: Pin, facts: Mapping[str, Any] | None) -> RunStarted:
    declared = pin.gate().plan.facts if pin.team is None else pin.team.program.facts
    if facts and any(name not in declared for name in facts):
        declared = registry.program(tx, pin.generation).facts
    return run_started(declared, facts, frozenset() if pin.team is None else pin.team.hidden)


def _protect_secrets(
    tx: Transaction,
    services: RunServices,
    pin: Pin,
    thread: str,
    key: Key | None,
    situation: Situation,
    given: Any,
    inherited: Sequence[Any] = (),
) -> tuple[Key | None, SecretMasker]:
    """Encrypts the thread if the run may meet a secret, and stores those that the run starts with.

    `key` is the thread's so far. `given` is the run's input, or the answer with which it is resumed.
    """
    known = services.redactor
    masker = SecretMasker(known, () if key is None else thread_secrets(tx, thread), pin.secret_inputs)
    if key is None:
        if not (pin.secret_inputs or inherited or (known and (copy := readable(given)) != known.value(copy))):
            return None, masker
        key = encrypt_thread(tx, thread, situation.tenant)
    masker.encrypted = True
    for value in inherited:
        masker.add(value)
    masker.learn_input(input_as_json(situation.input, pin.secret_inputs))
    secrets.save_for_thread(tx, secret_rows(thread, masker.unsaved, key))
    masker.unsaved.clear()
    return key, masker


def _insert_run(tx: Transaction, services: RunServices, claim: RunClaim, runtime: AgentRuntime) -> None:
    row = starting_row(
        claim,
        tx.now(),
        runtime=runtime.name,
        graph_version=version_of(runtime),
        worker=services.composer.worker_id,
        lease_until=services.heartbeat.deadline(),
    )
    # The run that was in the way may end between the two statements.
    while not runs.insert(tx, row):
        if (live := runs.live_on_thread(tx, claim.thread)) is not None:
            state = "lost" if live.lease_until is not None and live.lease_until < tx.now() else live.state
            advice = "resume it or cancel it first" if state in RESUMABLE_STATES else "wait for it or cancel it"
            raise ThreadBusy(
                f"thread {live.thread} is held by run {live.id} of {live.agent}, which is {state}; {advice}"
            )


def _take_history(services: RunServices, pin: Pin, thread: str) -> ThreadHistory:
    # It leaves the cache, and is put back only by a run that knows that all its writes were committed.
    return services.histories.take((thread, pin.key)) or ThreadHistory(pin, thread=thread)


def _update_history(tx: Transaction, claim: RunClaim) -> None:
    """Reads the events that the history lacks, and records what has become of the calls that it leaves open."""
    claim.history = caught_up(tx, claim.pin, claim.history)
    if running := guards_running_calls(tx, claim.history.overall.open_calls):
        step = running[0]
        raise ThreadBusy(f"thread {claim.thread} is held by the guard {step.run}, which is running {step.tool}")
    _append_events(tx, claim, missing_endings(tx, claim.history))
    # A verdict takes one sooner, along with the thread's indexes. This is for a thread that has few verdicts.
    if claim.thread_id is not None and (snapshot := due_snapshot(claim.pin, claim.history, claim.key, periods=2)):
        snapshots.save(tx, snapshot)
        claim.history.snapshot_position = snapshot.position


def _append_events(tx: Transaction, claim: RunClaim, events: Sequence[Event]) -> None:
    threads.append_events(tx, event_rows(claim.thread, claim.history, events, claim.key))
    claim.history.advance(events)


def _load_steps(tx: Transaction, claim: RunClaim) -> None:
    for step in steps.summaries(tx, claim.run_id):
        claim.step_ids.add(step.id)
        claim.last_step_number = step.number
        if (step.tool, step.state) == (EMIT_EVENT, "returned") and (emit := find_step(tx, step.id)):
            claim.emitted.append(EmittedEvent(emit.notes.event or "", emit.arguments))


def start_coalition(tx: Transaction, claim: RunClaim) -> None:
    """Pins the members, and broadcasts the coalition's opening facts as the run's first step."""
    pin, run_id = claim.pin, claim.run_id
    assert pin.team is not None
    runs.insert_members(tx, run_id, {name: actor.gate.plan.revision for name, actor in pin.actors.items()})
    broadcast = pin.team.broadcast()
    if not broadcast.facts:
        return
    _append_events(tx, claim, [broadcast])
    sentence = f"{', '.join(broadcast.facts)} was broadcast to {', '.join(broadcast.to)}"
    details = {"facts": list(broadcast.facts), "to": list(broadcast.to)}
    about: dict[str, Any] = {"agent": pin.name, "revision": pin.revision, "generation": pin.generation, "run": run_id}
    issued = certificates.append(tx, kind="broadcast", outcome="recorded", sentence=sentence, data=details, **about)
    claim.last_step_number = 1
    step = StepRecord(
        id=step_id(run_id, "broadcast"), run=run_id, kind="broadcast", actor=pin.name, number=1, details=details
    )
    save_step(tx, step.changed(tx.now(), state="applied", sentence=sentence, certificate=issued.id))
