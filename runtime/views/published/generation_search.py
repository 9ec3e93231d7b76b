"""Finds the generations that changed an agent or a coalition, or that mention a text."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from cc2.runtime.registry import REVISED_KINDS, Delta, Key, Registry, RevisedKind, bindings, generation_number, history
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import bindings as binding_rows

from ..paging import Page, paged

_BATCH = 500


@dataclass(frozen=True, slots=True)
class FoundGeneration:
    """A generation that a search found. `causes` are its changes that reached the agent or coalition asked for."""

    generation: history.GenerationRecord
    causes: list[Delta]


def kinds_named(tx: Transaction, text: str, kind: str | None = None) -> list[RevisedKind]:
    """Whether the text is the whole name of an agent, of a coalition or of both. `kind` allows only one."""
    return [each for each in REVISED_KINDS if kind in (None, each) and binding_rows.status(tx, each, text)]


def search(
    tx: Transaction, registry: Registry, text: str, *, kind: str | None = None, before: int | None = None, limit: int
) -> Page[FoundGeneration]:
    """Newest first. The whole name of an agent or coalition finds what changed it, and any other text its mentions."""
    current = registry.current(tx)
    newest = current if before is None else min(current, before - 1)
    causes: dict[int, list[Delta]] = {}
    if kinds := kinds_named(tx, text, kind):
        for each in kinds:
            for number, deltas in islice(_changes(tx, registry, each, text, newest), limit + 1):
                causes[number] = list(dict.fromkeys([*causes.get(number, ()), *deltas]))
        found = history.generations_among(tx, list(causes))
    else:
        found = list(islice(_mentions(tx, text, newest), limit + 1))
    items = [FoundGeneration(each, causes.get(each.number, [])) for each in found]
    return paged(items, limit, lambda item: item.generation.number)


def _changes(
    tx: Transaction, registry: Registry, kind: RevisedKind, name: str, newest: int
) -> Iterator[tuple[int, list[Delta]]]:
    """Goes back from each change of a part to the one before, so it costs nothing for the generations between."""
    after = registry.effective_plan(tx, kind, name, newest)
    while number := after.since:
        before = registry.effective_plan(tx, kind, name, number - 1)
        if before.digest != after.digest:
            around = sorted((before.parts | after.parts) - {(kind, name)}) if before.digest and after.digest else []
            yield number, [delta for key in ((kind, name), *around) if (delta := _delta(tx, key, number))]
        after = before


def _delta(tx: Transaction, key: Key, generation: int) -> Delta | None:
    before, after = (bindings.at(tx, *key, each) for each in (generation - 1, generation))
    return bindings.delta(before, after) if (before and before.digest) != (after and after.digest) else None


def _mentions(tx: Transaction, text: str, newest: int) -> Iterator[history.GenerationRecord]:
    """The text is compared here, because SQLite folds the case of ASCII alone."""
    numbers, wanted = {*binding_rows.generations_changing(tx, text), generation_number(text)}, text.casefold()
    for top in range(newest, 0, -_BATCH):
        for each in history.generations(tx, before=top + 1, limit=_BATCH):
            said = "\n".join((each.action, each.sentence, each.reason, each.reviewer))
            if each.number in numbers or wanted in said.casefold():
                yield each
