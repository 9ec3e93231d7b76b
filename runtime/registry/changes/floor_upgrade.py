"""Completes the floor records of version 1 from the generations that the store still holds.

Those records lack the guards on a floor's setters, the paths of agents and the sides of coalitions.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cc2.compiler.analysis.floors import VERSION, FloorMemory, Holder, check_entrenchment

from .. import bindings
from ..bindings import PLAN_TYPES
from ..snapshot import Snapshot


def upgrade(current: Snapshot, stored: Mapping[Holder, FloorMemory]) -> dict[Holder, FloorMemory]:
    """The records to store in place of these, and beside them. Whatever is live counts as accepted."""
    outdated = {holder: memory for holder, memory in stored.items() if memory.version < VERSION}
    if not outdated:
        return {}
    records = {holder: replace(memory, version=VERSION) for holder, memory in outdated.items()}
    for generation, wanted in sorted(_last_seen(current, outdated).items()):
        program = Snapshot(current.tx, generation).program()
        # An agent's record gives that of its path.
        holders = {("agent", program.owners[name].name) if kind == "path" else (kind, name) for kind, name in wanted}
        known = {holder: records[holder] for holder in wanted if holder in records}
        found = check_entrenchment(known, program, only=sorted(holders)).memory
        records.update((holder, found[holder]) for holder in wanted if holder in found)
    return records | dict(check_entrenchment({**stored, **records}, current.program()).memory)


def _last_seen(current: Snapshot, outdated: Mapping[Holder, FloorMemory]) -> dict[int, list[Holder]]:
    """The holders and agents' paths that are not in use, by the last generation in which they were."""
    tx, ended = current.tx, dict[Holder, int | None]()
    for kind in PLAN_TYPES:
        for name in (name for of_kind, name in outdated if of_kind == kind):
            revisions = bindings.up_to(tx, kind, name, current.generation)
            ended[kind, name] = revisions[0].until if revisions else None
            for path in {revision.scope for revision in revisions if kind == "agent" and revision.scope}:
                owner = bindings.last_owner(tx, path, current.generation)
                ended["path", path] = owner.until if owner else None
    found = defaultdict(list)
    for holder, until in ended.items():
        if until is not None and until <= current.generation:
            found[until - 1].append(holder)
    return found
