"""Bindings: what each name stands for, and in which generations.

A generation is the set of bindings that hold in it. It writes only those that it changes.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from cc2.compiler.model import AgentPlan, CoalitionPlan, EnvironmentPlan, FactPlan, Program, ScopePlan, codec
from cc2.compiler.semantics import facts_in, mentioned_facts, named_callees

from ..store import Transaction, hashing
from ..store.repositories.registry import bindings as binding_rows
from ..store.repositories.registry.bindings import BindingRow, MemberRow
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
    """A name's plan, from generation `since` up to `until`. `since` is 0 until it is committed.

    `digest` is of the meaning and never changes. `content` and `sources` are JSON, and follow the files' layout.
    """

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
    decoded: Any = field(default=None, repr=False)

    @cached_property
    def plan(self) -> Any:
        """A record of the model, or plain JSON for a host entry or a mount."""
        if self.decoded is not None:
            return self.decoded
        data = json.loads(self.content)
        return codec.decode(PLAN_TYPES[self.kind], data) if self.kind in PLAN_TYPES else data

    @cached_property
    def files(self) -> Sources:
        files: Sources = json.loads(self.sources)
        return files

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the meaning and the layout together."""
        return hashing.digest(self.content + self.sources)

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
    return Binding(kind, name, 0, None, None, None, "python", hashing.digest(content), "{}", content)


def files_in(encoded: Any) -> set[str]:
    return {span["file"] for span in _spans(encoded)}


def with_files_renamed(binding: Binding, names: Mapping[str, str]) -> Binding:
    data = json.loads(binding.content)
    for span in _spans(data):
        span["file"] = names.get(span["file"], span["file"])
    files = {names.get(path, path): digest for path, digest in binding.files.items()}
    return replace(binding, sources=compact_json(files), content=json.dumps(data), decoded=None)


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


def latest(tx: Transaction, kind: Kind, name: str, generation: int) -> Binding | None:
    """The last one made up to that generation, even if it has ended."""
    row = binding_rows.latest(tx, kind, name, generation)
    return _from_row(row) if row else None


def at(tx: Transaction, kind: Kind, name: str, generation: int) -> Binding | None:
    found = latest(tx, kind, name, generation)
    return found if found and (found.until is None or found.until > generation) else None


def of_revision(tx: Transaction, kind: Kind, name: str, revision: str, generation: int) -> Binding | None:
    row = binding_rows.of_revision(tx, kind, name, revision, generation)
    return _from_row(row) if row else None


def all_at(tx: Transaction, kind: Kind, generation: int) -> list[Binding]:
    return list(map(_from_row, binding_rows.all_at(tx, kind, generation)))


def up_to(tx: Transaction, kind: Kind, name: str, generation: int) -> list[Binding]:
    """All that the name has stood for, the latest first."""
    return list(map(_from_row, binding_rows.up_to(tx, kind, name, generation)))


def ever_at(tx: Transaction, scope: str, generation: int) -> list[Binding]:
    """Every revision of any agent that has owned the path, the latest first."""
    return list(map(_from_row, binding_rows.ever_at(tx, scope, generation)))


def last_owner(tx: Transaction, scope: str, generation: int) -> Binding | None:
    """The agent that took the path last, even if it has left it."""
    return next(iter(ever_at(tx, scope, generation)), None)


def last_user_of(tx: Transaction, runtime: str) -> Binding | None:
    """The latest revision of any agent that runs on the runtime, by `runtime:` or by having its name."""
    found = map(_from_row, binding_rows.agents_mentioning(tx, runtime))
    return next((one for one in found if (one.plan.runtime or one.name) == runtime), None)


def write(tx: Transaction, generation: int, changed: Mapping[Key, Binding | None]) -> None:
    """Ends what each key stood for, and from `generation` on binds those that are not None."""
    new = [binding for binding in changed.values() if binding]
    binding_rows.end(tx, changed, generation)
    binding_rows.insert(tx, (_to_row(binding)._replace(since=generation, until=None) for binding in new))
    coalitions = [binding.plan for binding in new if binding.kind == "coalition"]
    binding_rows.add_members(tx, (MemberRow(agent, plan.name) for plan in coalitions for agent in plan.agents))
    binding_rows.add_callees(tx, callees_named_by(new))


def callees_named_by(found: Iterable[Binding | None]) -> set[str]:
    return named_callees(*(one.plan for one in found if one and one.kind in ("agent", "scope")))


def facts_named_by(binding: Binding) -> set[str]:
    plan = binding.plan
    capabilities, behaviors = getattr(plan, "capabilities", {}), getattr(plan, "behaviors", {})
    clauses = (*getattr(plan, "clauses", ()), *getattr(plan, "observed", ()))
    facts = mentioned_facts(capabilities.values(), clauses, behaviors.values())
    if binding.kind == "coalition":
        facts.update(plan.broadcast, *(facts_in(one.condition) for one in (plan.ensure, *plan.common_knowledge)))
    return facts


def write_layouts(tx: Transaction, moved: Iterable[Binding]) -> None:
    """Gives live bindings the source positions of new files with the same meaning."""
    binding_rows.set_layouts(tx, list(map(_to_row, moved)))


def _from_row(row: tuple[Any, ...]) -> Binding:
    return Binding(*row)


def _to_row(binding: Binding) -> BindingRow:
    return BindingRow._make(getattr(binding, name) for name in BindingRow._fields)
