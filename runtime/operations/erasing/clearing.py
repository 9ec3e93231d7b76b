"""Removes the rows of threads that have been marked as erased."""

from collections.abc import Sequence

from cc2.runtime import counts
from cc2.runtime.runs import read_calls
from cc2.runtime.store import Store, Transaction
from cc2.runtime.store.repositories import langgraph_tables, threads
from cc2.runtime.store.repositories.erasing import certificate_rows, erased_threads, rows
from cc2.runtime.store.repositories.registry import registry_state

from .batches import ROWS, THREADS, certificate_batches, in_batches, writing
from .certifying import ErasureCertifier


def clear(store: Store, names: Sequence[str], certifier: ErasureCertifier) -> None:
    """Leaves no row with the threads' data or ids. Cut short at any point, it can be done again."""
    for batch in in_batches(names, THREADS):
        _clear_threads(store, batch, certifier)
    # After the events, as an index that is being built takes its entries from them.
    last, wanted = None, set(names)
    while True:
        with store.read() as tx:
            entries = rows.named_entries(tx, after=last, most=ROWS)
        if not entries:
            break
        with writing(store) as tx:
            # Another erasure may have marked threads whose calls it has yet to replace.
            rows.clear_entries(tx, [each for each in entries if each.thread in wanted])
        last = entries[-1]
    for batch in in_batches(names, ROWS):
        with writing(store) as tx:
            erased_threads.forget_names(tx, batch)


def _clear_threads(store: Store, names: Sequence[str], certifier: ErasureCertifier) -> None:
    with store.read() as tx:
        run_ids = rows.run_ids(tx, names)
    for runs in in_batches(run_ids, ROWS):
        with store.read() as tx:
            sizes, steps = certificate_rows.sizes_of_runs(tx, runs), rows.step_ids(tx, runs)
        for identifiers in certificate_batches(sizes):
            with writing(store) as tx:
                certifier.erase_whole(tx, identifiers)
        for batch in in_batches(steps, ROWS):
            with writing(store) as tx:
                counts.forget_steps(tx, batch)
        done = False
        while not done:
            with writing(store) as tx:
                done = rows.clear_runs(tx, runs, most=ROWS)
    done = False
    while not done:
        with writing(store) as tx:
            if done := _replace_events(tx, names):
                rows.clear_threads(tx, names)
    langgraph_tables.delete_threads(store, names, run_ids)


def _replace_events(tx: Transaction, names: Sequence[str]) -> bool:
    """Deletes some events, and keeps of each call that it was made, for limits across threads. True if none is left."""
    # Keeps out the building of an index, which reads a call's events in two statements.
    tx.lock(registry_state.LOCK, shared=True)
    events = rows.some_events(tx, names, most=ROWS)
    calls = read_calls(tx, {row.call for row in events if row.call}).values()
    rows.delete_events(tx, events)
    threads.insert_events(tx, [call.erased_row(tx.alias_key) for call in calls if not call.superseded])
    return len(events) < ROWS
