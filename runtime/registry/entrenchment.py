"""Holding every change to the floors that were ever published. Each way in comes through here."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import bindparam, select

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.meaning.memory import FloorMemory, Holder
from cc2.compiler.model import codec
from cc2.compiler.model.plans import Clause, Program, lineage
from cc2.compiler.model.verdict_plan import mentioned_facts
from cc2.errors import BadInput

from ..gate.floors import check_entrenchment
from ..store.statements import Statement, upsert_row
from ..store.tables import FLOORS
from ..store.transactions import Transaction
from .bindings import PLAN_TYPES
from .records import AgentView, Delta
from .snapshot import Snapshot

_EVERY = Statement(select(FLOORS))
_ANY = Statement(select(FLOORS.c.kind).limit(1))
_ONE = Statement(select(FLOORS).where(FLOORS.c.kind == bindparam("kind"), FLOORS.c.name == bindparam("name")))
_KEEP = upsert_row(FLOORS)


@dataclass(frozen=True, slots=True)
class Stakes:
    """What is remembered, and as much of the next generation as bears on it."""

    remembered: Mapping[Holder, FloorMemory] = field(default_factory=dict)
    program: Program = field(default_factory=Program)


@dataclass(frozen=True, slots=True, kw_only=True)
class Entrenchment:
    """`accepted` holds the changes to how a floor's facts behave that the operator took on."""

    problems: tuple[Diagnostic, ...]
    notes: tuple[str, ...]
    accepted: tuple[str, ...]
    memory: Mapping[Holder, FloorMemory]


def at_stake(before: Snapshot, after: Snapshot, deltas: Sequence[Delta]) -> Stakes:
    """A floor over facts depends on every actor that changes them. Other floors depend only on their own agent."""
    tx, kinds = after.tx, {delta.kind for delta in deltas}.intersection(PLAN_TYPES)
    if kinds - {"agent"}:
        return _everything(after)
    pairs = [(before.agent(delta.name), after.agent(delta.name)) for delta in deltas if delta.kind == "agent"]
    pairs = [(old, new) for old, new in pairs if _standing(old) != _standing(new)]
    if any(_effects(old) != _effects(new) for old, new in pairs) and tx.one(_ANY):
        return _everything(after)
    views = [new for _, new in pairs if new]
    paths = {path for view in views for path in lineage(view.plan.scope)}
    holders = [*(("agent", view.plan.name) for view in views), *(("scope", path) for path in paths)]
    remembered = {holder: memory for holder in holders if (memory := recall(tx, holder)[0]).floors}
    if any(memory.facts for memory in remembered.values()) or any(mentioned_facts((), _floors(v)) for v in views):
        return _everything(after)
    part = Program(
        facts={name: fact for view in views for name, fact in view.verdict_plan.facts.items()},
        scopes={scope.path: scope for view in views for scope in view.scopes},
        agents={view.plan.name: view.plan for view in views},
    )
    return Stakes(remembered, part)


def judge(stakes: Stakes, *, accepted: str | None) -> Entrenchment:
    if accepted is not None and not accepted.strip():
        raise BadInput("--accept-model-change needs a reason, which the certificate records")
    found = check_entrenchment(stakes.remembered, stakes.program)
    taken_on = tuple(change.message for change in found.model_changes) if accepted else ()
    problems = [refusal.diagnostic for refusal in found.refusals]
    problems += () if accepted else (change.diagnostic for change in found.model_changes)
    notes = [*(floor.sentence for floor in found.entrenched), *(f"accepted: {message}" for message in taken_on)]
    return Entrenchment(problems=tuple(problems), notes=tuple(notes), accepted=taken_on, memory=found.memory)


def recall(tx: Transaction, holder: Holder) -> tuple[FloorMemory, Mapping[str, int]]:
    """The memory, and by each floor's digest the generation that entrenched it."""
    row = tx.one(_ONE, kind=holder[0], name=holder[1])
    return (_decoded(row.memory), json.loads(row.generations)) if row else (FloorMemory(), {})


def remember(tx: Transaction, entrenchment: Entrenchment, generation: int) -> None:
    for (kind, name), memory in entrenchment.memory.items():
        earlier = recall(tx, (kind, name))[1]
        generations = {digest: earlier.get(digest, generation) for digest in map(codec.digest, memory.floors)}
        tx.run(
            _KEEP, kind=kind, name=name, generations=json.dumps(generations), memory=json.dumps(codec.encode(memory))
        )


def _everything(after: Snapshot) -> Stakes:
    return Stakes({(row.kind, row.name): _decoded(row.memory) for row in after.tx.all(_EVERY)}, after.program())


def _decoded(text: str) -> FloorMemory:
    return codec.decode(FloorMemory, json.loads(text))


def _floors(view: AgentView) -> Iterable[Clause]:
    holders = (*view.scopes, view.plan, *view.plan.behaviors.values())
    return (clause for holder in holders for clause in getattr(holder, "clauses", ()) if clause.kind == "floor")


def _standing(view: AgentView | None) -> object:
    """All of an agent that a floor can depend on."""
    return view and (view.plan.scope, view.plan.capabilities, view.plan.clauses, view.plan.behaviors)


def _effects(view: AgentView | None) -> object:
    held = view.verdict_plan.capabilities.values() if view else ()
    own = view.plan.capabilities if view else {}
    return {
        (one.name, one.name in own, one.sets, one.clears, one.may_set, one.may_clear) for one in held if one.changes
    }
