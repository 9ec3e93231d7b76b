"""What each name stands for, and in which generations. A generation writes only the bindings that it changes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from sqlalchemy import bindparam, or_, select, union_all, update

from cc2.compiler.model import codec
from cc2.compiler.model.plans import AgentPlan, CoalitionPlan, EnvironmentPlan, FactPlan, Program, ScopePlan

from ..store.repositories import blobs
from ..store.statements import Statement, insert_missing, insert_row
from ..store.tables import BINDINGS, MEMBERS
from ..store.transactions import Transaction
from .records import Delta, Kind, Origin, Sources

Key: TypeAlias = tuple[Kind, str]

PLAN_TYPES: Mapping[Kind, type] = {
    "fact": FactPlan,
    "scope": ScopePlan,
    "agent": AgentPlan,
    "environment": EnvironmentPlan,
    "coalition": CoalitionPlan,
}

compact_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True, eq=False)
class Binding:
    """A row of the table. `since` is 0 until it is committed."""

    kind: Kind
    name: str
    since: int
    until: int | None
    revision: str | None
    scope: str | None
    origin: Origin
    digest: str
    sources: str
    content: str
    given: Any = field(default=None, repr=False)

    @cached_property
    def plan(self) -> Any:
        """A record of the model, or plain JSON for a host entry or a mount."""
        if self.given is not None:
            return self.given
        data = json.loads(self.content)
        return codec.decode(PLAN_TYPES[self.kind], data) if self.kind in PLAN_TYPES else data

    @cached_property
    def files(self) -> Sources:
        files: Sources = json.loads(self.sources)
        return files

    @cached_property
    def fingerprint(self) -> str:
        """Of the meaning and the layout together."""
        return blobs.digest(self.content + self.sources)

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.revision}"


def declared(program: Program) -> Iterator[tuple[Kind, str, Any]]:
    for kind in PLAN_TYPES:
        for name, plan in getattr(program, f"{kind}s").items():
            yield kind, name, plan


def bind_plan(kind: Kind, name: str, plan: Any, origin: Origin, sources: Sources) -> Binding:
    """`sources` may name more files than the plan stands in."""
    data = codec.encode(plan)
    own = {path: sources[path] for path in (files_in(data) if sources else ()) if path in sources}
    revision, scope = getattr(plan, "revision", None), getattr(plan, "scope", None)
    digest = codec.digest(plan)
    return Binding(kind, name, 0, None, revision, scope, origin, digest, compact_json(own), json.dumps(data), plan)


def bind_json(kind: Kind, name: str, value: Any) -> Binding:
    content = compact_json(value)
    return Binding(kind, name, 0, None, None, None, "python", blobs.digest(content), "{}", content)


def files_in(encoded: Any) -> set[str]:
    return {span["file"] for span in _spans(encoded)}


def with_files_renamed(binding: Binding, names: Mapping[str, str]) -> Binding:
    data = json.loads(binding.content)
    for span in _spans(data):
        span["file"] = names.get(span["file"], span["file"])
    files = {names.get(path, path): digest for path, digest in binding.files.items()}
    return replace(binding, sources=compact_json(files), content=json.dumps(data), given=None)


def _spans(encoded: Any) -> Iterator[dict[str, Any]]:
    pending = [encoded]
    while pending:
        item = pending.pop()
        if type(item) is list:
            pending += item
        elif type(item) is dict:
            if item.get("is") == "span":
                yield item
            else:
                pending += item.values()


def delta(before: Any, after: Any) -> Delta:
    """Each side is a binding, a row with its kind, name and revision, or None."""
    either = after or before
    revisions = before and before.revision, after and after.revision
    return Delta(
        either.kind, either.name, "changed" if before and after else "added" if after else "removed", *revisions
    )


_column = BINDINGS.c
_KIND, _NAME = _column.kind == bindparam("of_kind"), _column.name == bindparam("named")
_BEGUN = _column.since <= bindparam("generation")
_OPEN, _ENDS_LATER = _column.until.is_(None), _column.until > bindparam("generation")
_LAST = select(BINDINGS).where(_KIND, _NAME, _BEGUN).order_by(_column.since.desc()).limit(1)

_LATEST = Statement(_LAST)
_OF_REVISION = Statement(_LAST.where(_column.revision == bindparam("revision")))
_ALL = Statement(union_all(*(select(BINDINGS).where(_KIND, _BEGUN, end) for end in (_OPEN, _ENDS_LATER))))
_OWNERS = Statement(select(_column.name).where(_column.scope == bindparam("scope"), _BEGUN, or_(_OPEN, _ENDS_LATER)))
_UP_TO = Statement(select(BINDINGS).where(_KIND, _NAME, _BEGUN).order_by(_column.since.desc()))
_AT_PATH = select(BINDINGS).where(_column.scope == bindparam("scope"), _BEGUN)
_EVER_OWNERS = Statement(_AT_PATH.order_by(_column.since.desc()))
# Paths below /a lie between "/a/" and "/a0" in byte order, which PostgreSQL must be told to use.
_BELOW = [
    Statement(select(_column.name).where(scope > bindparam("low"), scope < bindparam("high"), _BEGUN).distinct())
    for scope in (_column.scope, _column.scope.collate("C"))
]
_MENTIONING = Statement(
    select(BINDINGS).where(_KIND, or_(_NAME, _column.content.like(bindparam("text")))).order_by(_column.since.desc())
)
_MEMBERS = Statement(select(MEMBERS))
_COALITIONS = Statement(select(MEMBERS.c.coalition).where(MEMBERS.c.agent == bindparam("agent")))
_INSERT = insert_row(BINDINGS)
_JOIN = insert_missing(MEMBERS)
_LIVE_ROW = update(BINDINGS).where(_KIND, _NAME, _OPEN)
_END = Statement(_LIVE_ROW.values(until=bindparam("generation")))
_MOVE = Statement(_LIVE_ROW.values({name: bindparam(name) for name in ("origin", "sources", "content")}))


def latest(tx: Transaction, kind: Kind, name: str, generation: int) -> Binding | None:
    """The last one made up to that generation, even if it has ended."""
    row = tx.one(_LATEST, of_kind=kind, named=name, generation=generation)
    return Binding(*row) if row else None


def at(tx: Transaction, kind: Kind, name: str, generation: int) -> Binding | None:
    found = latest(tx, kind, name, generation)
    return found if found and (found.until is None or found.until > generation) else None


def of_revision(tx: Transaction, kind: Kind, name: str, revision: str, generation: int) -> Binding | None:
    row = tx.one(_OF_REVISION, of_kind=kind, named=name, revision=revision, generation=generation)
    return Binding(*row) if row else None


def all_at(tx: Transaction, kind: Kind, generation: int) -> list[Binding]:
    return [Binding(*row) for row in tx.all(_ALL, of_kind=kind, generation=generation)]


def owners(tx: Transaction, scope: str, generation: int) -> list[str]:
    return [row.name for row in tx.all(_OWNERS, scope=scope, generation=generation)]


def up_to(tx: Transaction, kind: Kind, name: str, generation: int) -> list[Binding]:
    """All that the name has stood for, the latest first."""
    return [Binding(*row) for row in tx.all(_UP_TO, of_kind=kind, named=name, generation=generation)]


def ever_at(tx: Transaction, scope: str, generation: int) -> list[Binding]:
    """Every revision of any agent that has owned the path, the latest first."""
    return [Binding(*row) for row in tx.all(_EVER_OWNERS, scope=scope, generation=generation)]


def last_owner(tx: Transaction, scope: str, generation: int) -> Binding | None:
    """The agent that took the path last, even if it has left it."""
    return next(iter(ever_at(tx, scope, generation)), None)


def agents_ever_below(tx: Transaction, path: str, generation: int) -> list[str]:
    rows = tx.all(_BELOW[tx.kind == "postgresql"], low=f"{path}/", high=f"{path}0", generation=generation)
    return [row.name for row in rows]


def last_user_of(tx: Transaction, runtime: str) -> Binding | None:
    """The latest revision of any agent that runs on the runtime, by `runtime:` or by having its name."""
    # The pattern only narrows the search, so a wildcard may stand for the backslash that LIKE would take as an escape.
    text = '%"runtime"%' + json.dumps(runtime).replace("\\", "_") + "%"
    found = (Binding(*row) for row in tx.all(_MENTIONING, of_kind="agent", named=runtime, text=text))
    return next((one for one in found if (one.plan.runtime or one.name) == runtime), None)


def memberships(tx: Transaction) -> list[tuple[str, str]]:
    """Each agent with each coalition that it has ever joined."""
    return [(row.agent, row.coalition) for row in tx.all(_MEMBERS)]


def coalitions_ever_joined(tx: Transaction, agent: str) -> list[str]:
    return [row.coalition for row in tx.all(_COALITIONS, agent=agent)]


def write(tx: Transaction, generation: int, changed: Mapping[Key, Binding | None]) -> None:
    """Ends what each key stood for, and from `generation` on binds those that are not None."""
    new = [binding for binding in changed.values() if binding]
    tx.run_many(_END, [{"of_kind": kind, "named": name, "generation": generation} for kind, name in changed])
    columns = BINDINGS.c.keys()
    rows = [
        {name: getattr(binding, name) for name in columns} | {"since": generation, "until": None} for binding in new
    ]
    tx.run_many(_INSERT, rows)
    teams = [binding.plan for binding in new if binding.kind == "coalition"]
    tx.run_many(_JOIN, [{"agent": agent, "coalition": team.name} for team in teams for agent in team.agents])


def move(tx: Transaction, moved: Iterable[Binding]) -> None:
    """Gives live bindings a new layout of the same meaning."""
    rows = [
        {"of_kind": one.kind, "named": one.name, "origin": one.origin, "sources": one.sources, "content": one.content}
        for one in moved
    ]
    tx.run_many(_MOVE, rows)
