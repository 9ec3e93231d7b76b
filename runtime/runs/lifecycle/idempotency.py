"""Idempotency keys: a request that is made again under its key is answered by the run that it first led to."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_jsonable_python

from cc2.errors import BadInput, Refused
from cc2.runtime.calls import bounded, dumps, readable
from cc2.runtime.store import Key, ThreadErased, Transaction, hashing
from cc2.runtime.store.repositories import requests, runs
from cc2.runtime.store.repositories.requests import RequestRow
from cc2.runtime.store.repositories.runs import RunRow

from ..claim import EmittedEvent, RunClaim
from ..contract import AgentInterrupt, AgentResult
from ..errors import KeyReused, RunCancelled, RunFailed
from ..services import RunServices
from ..stored import awaited_steps, column_text, column_value, reads, thread_key
from .acquire import ClaimedRun, checked_name

# Begins the digest of a request that may hold a secret. Without the store's key, it confirms no guess.
_KEYED = "keyed:"


class EarlierRun(NamedTuple):
    """The run that a request has led to already. `key` is the digest of its idempotency key, if it has one."""

    run_id: str
    key: str | None = None


Acquire: TypeAlias = Callable[[Transaction], ClaimedRun | EarlierRun]


def once_for_key(
    acquire: Callable[[Transaction], ClaimedRun], key: object, tenant: str | None, request: Any
) -> Acquire:
    """`acquire`, but only for the first request with that key. Each tenant has keys of its own."""
    if (name := checked_name("an idempotency key", key)) is None:
        return acquire
    stored_key = _digest(dumps([tenant, name]), None)
    try:
        # Now, as the run may change the objects that it is given.
        text = dumps([name, _exact_form(request)])
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise BadInput(f"a request with an idempotency key must be data that can be compared, but {cause}") from None

    def acquire_once(tx: Transaction) -> ClaimedRun | EarlierRun:
        if (earlier := requests.find(tx, stored_key, lock=True)) is None:
            claim, runtime = acquire(tx)
            claim.request_key = stored_key
            requests.insert(tx, RequestRow(stored_key, _digest(text, claim.key), claim.run_id))
            return claim, runtime
        if (row := runs.find(tx, earlier.run)) is None:
            raise KeyReused(f"the idempotency key {name} was used for a run that this store in memory has dropped")
        _refuse_if_erased(row)
        if earlier.request != _digest(text, thread_key(tx, row.thread) if earlier.request.startswith(_KEYED) else None):
            raise KeyReused(f"the idempotency key {name} was used for a different request; give each request its own")
        return EarlierRun(row.id, stored_key)

    return acquire_once


def stored_details(claim: RunClaim, interrupts: tuple[AgentInterrupt, ...]) -> str | None:
    """The parts of a result that a run's row lacks. None for a run that no key can name."""
    if claim.request_key is None and claim.resumed_from is None:
        return None

    def kept(value: Any) -> Any:
        return bounded(claim.masker.shown(readable(value), claim.masker.inputs))

    details = {
        "interrupts": [[kept(each.value), each.interrupt_id] for each in interrupts],
        "events": [[each.name, kept(each.fields)] for each in claim.emitted],
        "facts": claim.history.facts(),
    }
    return column_text(dumps(details), claim.key)


def stored_result(tx: Transaction, services: RunServices, earlier: EarlierRun) -> AgentResult | None:
    """The result of a run that is paused or completed, or None if it is going on. Raises if it ended otherwise."""
    row = runs.get(tx, earlier.run_id)
    _refuse_if_erased(row)
    if row.state == "failed":
        raise RunFailed(f"run {row.id} failed: {row.error}", row.id)
    if row.state in ("cancelled", "abandoned"):
        raise RunCancelled(f"run {row.id} was {row.state} ({row.error}); to start again, use another key", row.id)
    if row.state not in ("paused", "completed"):
        return None
    # Without its key, an encrypted thread's output would read as null.
    thread_key(tx, row.thread)
    run, request = reads.run(tx, row.id), earlier.key and requests.find(tx, earlier.key)
    details = column_value(tx, request.details) if request and request.details else {}
    pending = tuple(awaited_steps(tx, row.id)) if row.state == "paused" else ()
    interrupts = tuple(AgentInterrupt(*each) for each in details.get("interrupts", ()))
    if row.state == "paused" and not interrupts:
        raise Refused(f"run {row.id} is paused; `cc2 runs` shows what it waits for")
    return AgentResult(
        agent=run.agent,
        agent_revision=run.revision or None,
        generation_id=run.generation_id,
        run_id=run.id,
        thread_id=run.thread_id,
        output=_restored(tx, services, row, run.output),
        interrupts=interrupts,
        duration_seconds=run.updated_at - run.started_at,
        events=tuple(EmittedEvent(*each) for each in details.get("events", ())),
        pending=pending,
        facts=details.get("facts", {}),
    )


def _refuse_if_erased(row: RunRow) -> None:
    if hashing.is_alias(row.thread):
        raise ThreadErased(f"that idempotency key led to run {row.id}, which was erased; it is not run again")


def _restored(tx: Transaction, services: RunServices, row: RunRow, output: Any) -> Any:
    """The stored JSON in the types that the run's engine gives, if this process has that engine."""
    with suppress(Refused):
        pin = services.pins.at(tx, row.generation, row.kind, row.agent)
        runtime = services.runtimes.for_resume(
            pin, row.behavior, name=row.runtime, version=row.graph_version, run_id=row.id
        )
        if (restore := getattr(runtime, "restore_output", None)) is not None:
            return restore(output)
    return output


def _digest(text: str, key: Key | None) -> str:
    return hashlib.sha256(text.encode()).hexdigest() if key is None else _KEYED + key.digest(text)


def _exact_form(value: Any) -> Any:
    """JSON that differs whenever the values do. Raises ValueError for an object whose content cannot be read."""
    if isinstance(value, Enum):
        return _exact_form(value.value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, int):
        return {"integer": hex(value)}
    if isinstance(value, bytes | bytearray):
        return {"bytes": value.hex()}
    if isinstance(value, list | tuple):
        return list(map(_exact_form, value))
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(_exact_form, value), key=dumps)}
    if isinstance(value, Mapping):
        return {"map": sorted(map(_exact_form, value.items()), key=dumps)}
    return {"object": [type(value).__name__, _exact_form(_contents(value))]}


def _contents(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(reveal := getattr(value, "get_secret_value", None)):
        return reveal()
    if hasattr(type(value), "model_fields"):
        # A graph gives an id to each message of its input, in place, so a retry with the same objects would differ.
        is_message = hasattr(value, "content") and hasattr(value, "additional_kwargs")
        return {name: item for name, item in value if not (is_message and name == "id")}
    # Reading an iterator would use it up.
    if not isinstance(value, Iterator):
        with suppress(ValueError):
            return to_jsonable_python(value)
    raise ValueError(f"it holds a {type(value).__name__}")
