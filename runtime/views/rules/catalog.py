"""The clauses of the current generation, and when each was first published."""

from collections.abc import Iterator
from typing import NamedTuple

from cc2.compiler.model import Program
from cc2.compiler.semantics import UsageLimit, limits_in
from cc2.runtime.counts import HeldClause, clauses_held_by
from cc2.runtime.registry import Kind, LruCache, Registry, bindings, history
from cc2.runtime.store import Transaction


class LiveClause(NamedTuple):
    """A clause that binds new runs. `path` is that of its scope or agent."""

    held: HeldClause
    path: str | None
    limits: list[UsageLimit]


class ClauseCatalog:
    """Reads the published clauses, and keeps them until something is published."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._live: LruCache[dict[str, LiveClause]] = LruCache(1)
        self._published: LruCache[float | None] = LruCache(10_000)

    def live(self, tx: Transaction) -> dict[str, LiveClause]:
        """By id. A clause that is both enforced and observed is there as enforced."""

        def read() -> dict[str, LiveClause]:
            found: dict[str, LiveClause] = {}
            for held, path in _clauses_of(self.registry.program(tx, self.registry.current(tx))):
                found.setdefault(held.id, LiveClause(held, path, limits_in(held.clause)))
            return found

        return self._live.get(self.registry.edition(tx), read)

    def first_published(self, tx: Transaction, clause: str, kind: Kind, holder: str) -> float | None:
        def read() -> float | None:
            for binding in reversed(bindings.up_to(tx, kind, holder, self.registry.current(tx))):
                if any(held.id == clause for held in clauses_held_by(kind, holder, binding.plan)):
                    return history.generation(tx, binding.since).time
            return None

        return self._published.get(clause, read)


def _clauses_of(program: Program) -> Iterator[tuple[HeldClause, str | None]]:
    for path, scope in program.scopes.items():
        yield from ((held, path) for held in clauses_held_by("scope", path, scope))
    for name, agent in program.agents.items():
        yield from ((held, agent.scope) for held in clauses_held_by("agent", name, agent))
    for name, team in program.coalitions.items():
        yield from ((held, None) for held in clauses_held_by("coalition", name, team))
    # Floors outlast their holders.
    for former in program.former_coalitions:
        yield from ((HeldClause(floor, "coalition", former.name), None) for floor in former.floors)
    for path, owner in program.former_owners.items():
        yield from ((HeldClause(one, "agent", owner.name), path) for one in owner.clauses if one.kind == "floor")
