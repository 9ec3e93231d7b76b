"""Checks a change against every floor that was ever published, and remembers its new floors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cc2.compiler.analysis.floors import VERSION, FloorMemory, Holder, check_entrenchment
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Program, codec, lineage
from cc2.compiler.semantics import signed_reads
from cc2.errors import BadInput
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import floors as floor_rows

from ..bindings import PLAN_TYPES
from ..history import decode_memory, floor_memory
from ..records import AgentView, Delta
from ..snapshot import Snapshot
from .floor_upgrade import upgrade

# Each search reads the whole table, so past this many it is quicker to check everything.
_MAX_SEARCHES = 32


@dataclass(frozen=True, slots=True)
class FloorCheckInput:
    """The remembered floors, and as much of the next generation as bears on them.

    `before` is given when agents or their tools both come and go, or a floor reads costs or confidences.
    `upgraded` holds the records that the store has in an older form.
    """

    remembered: Mapping[Holder, FloorMemory] = field(default_factory=dict)
    program: Program = field(default_factory=Program)
    before: Program | None = None
    upgraded: Mapping[Holder, FloorMemory] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class FloorCheck:
    """The result of checking floors. `accepted` are the model changes that the operator accepted."""

    problems: tuple[Diagnostic, ...]
    notes: tuple[str, ...]
    accepted: tuple[str, ...]
    memory: Mapping[Holder, FloorMemory]


def read_input(before: Snapshot, after: Snapshot, deltas: Sequence[Delta], *, delegates: bool) -> FloorCheckInput:
    """Reads what `check` needs.

    That is the whole generation, unless only agents change and only their own and their scopes' floors concern them.
    Where anything `delegates`, one agent's change can bear on another's floors.
    """
    kinds = {delta.kind for delta in deltas}.intersection(PLAN_TYPES)
    if not kinds:
        return FloorCheckInput()
    actions = {delta.action for delta in deltas if delta.kind == "agent"}
    pairs = [(before.agent(delta.name), after.agent(delta.name)) for delta in deltas if delta.kind == "agent"]
    tools = [(_named_tools(old), _named_tools(new)) for old, new in pairs]
    lost, gained = (
        {tool for old, new in tools for tool in old - new},
        {tool for old, new in tools for tool in new - old},
    )
    moving = {"added", "removed"} <= actions or not lost.isdisjoint(gained)
    if kinds == {"agent"} and not moving and not delegates and not _is_outdated(after.tx):
        pairs = [(old, new) for old, new in pairs if _without_labels(old) != _without_labels(new)]
        if (given := _input_for_agents_alone(after, pairs)) is not None:
            return given
    stored = {(row.kind, row.name): decode_memory(row) for row in floor_rows.every(after.tx)}
    upgraded = upgrade(before, stored)
    compared = moving or "scope" in kinds or any(memory.costs or memory.confidences for memory in stored.values())
    return FloorCheckInput({**stored, **upgraded}, after.program(), before.program() if compared else None, upgraded)


def _input_for_agents_alone(
    after: Snapshot, pairs: Sequence[tuple[AgentView | None, AgentView | None]]
) -> FloorCheckInput | None:
    """None if a floor that bears on the change could depend on any other agent."""
    tx, views = after.tx, [new for _, new in pairs if new]
    either = [each for pair in pairs for each in pair if each]
    if _may_affect_other_floors(tx, either):
        return None
    for reading in ("cost", "confidence"):
        changed = any(
            new and _costs_or_confidences(old, reading) != _costs_or_confidences(new, reading) for old, new in pairs
        )
        if changed and floor_rows.any_may_contain(tx, f'"{reading}s": {{'):
            return None
    for view in either:
        floors = [rule for rule in view.verdict_plan.rules if rule.clause.kind == "floor"]
        if view.above or after.agents_below(view.plan.scope) or signed_reads(rule.clause.condition for rule in floors):
            return None
        if any(clause.kind == "floor" for behavior in view.plan.behaviors.values() for clause in behavior.clauses):
            return None
    enclosing = {path for view in views for path in lineage(view.plan.scope)}
    holders = [("agent", view.plan.name) for view in views]
    holders += [(kind, path) for path in enclosing for kind in ("scope", "path")]
    remembered = {holder: memory for holder in holders if (memory := floor_memory(tx, holder)[0]).floors}
    own_paths = {view.plan.scope for view in views}
    for (kind, name), memory in remembered.items():
        if signed_reads(floor.clause.condition for floor in memory.floors) or (
            kind == "path" and name not in own_paths
        ):
            return None
    part = Program(
        facts={name: fact for view in views for name, fact in view.verdict_plan.facts.items()},
        scopes={scope.path: scope for view in views for scope in view.scopes},
        agents={view.plan.name: view.plan for view in views},
    )
    return FloorCheckInput(remembered, part)


def check(given: FloorCheckInput, *, accepted: str | None) -> FloorCheck:
    if accepted is not None and not accepted.strip():
        raise BadInput("--accept-model-change needs a reason, which the certificate records")
    found = check_entrenchment(given.remembered, given.program, before=given.before)
    accepted_changes = tuple(change.message for change in found.model_changes) if accepted else ()
    problems = [refusal.diagnostic for refusal in found.refusals]
    problems += () if accepted else (change.diagnostic for change in found.model_changes)
    notes = [*(floor.sentence for floor in found.entrenched), *(f"accepted: {message}" for message in accepted_changes)]
    memory = {**given.upgraded, **found.memory}
    return FloorCheck(problems=tuple(problems), notes=tuple(notes), accepted=accepted_changes, memory=memory)


def remember(tx: Transaction, checked: FloorCheck, generation: int) -> None:
    for (kind, name), memory in checked.memory.items():
        earlier = floor_memory(tx, (kind, name))[1]
        generations = {digest: earlier.get(digest, generation) for digest in map(codec.digest, memory.floors)}
        floor_rows.save(tx, floor_rows.FloorRow(kind, name, json.dumps(generations), json.dumps(codec.encode(memory))))


def _without_labels(view: AgentView | None) -> object:
    """The agent's plan without its revision and profile."""
    return view and replace(view.plan, revision="", profile=None)


def _is_outdated(tx: Transaction) -> bool:
    """All records are upgraded together, so any one tells."""
    row = floor_rows.any_one(tx)
    return row is not None and decode_memory(row).version < VERSION


def _may_affect_other_floors(tx: Transaction, views: Sequence[AgentView]) -> bool:
    """Whether these agents change facts, or have a tool or a path, that the record of a floor on facts could name.

    It searches the JSON that `remember` writes, so that no record needs decoding.
    """
    if not views or not floor_rows.any_may_contain(tx, '"facts": {'):
        return False
    if any(capability.changes for view in views for capability in view.verdict_plan.capabilities.values()):
        return True
    searches: set[tuple[str, ...]] = {
        (f'"capability": {json.dumps(tool)}',) for view in views for tool in _named_tools(view)
    }
    searches |= {('"paths": [', json.dumps(path)) for view in views for path in lineage(view.plan.scope)[1:]}
    return len(searches) > _MAX_SEARCHES or any(floor_rows.any_may_contain(tx, *parts) for parts in searches)


def _costs_or_confidences(view: AgentView | None, reading: str) -> dict[str, float | None]:
    """The cost or the confidence of each tool that the agent names."""
    held = view.verdict_plan.capabilities if view else {}
    return {tool: getattr(held.get(tool), reading, None) for tool in _named_tools(view)}


def _named_tools(view: AgentView | None) -> set[str]:
    """Those that the agent may call and that a capability or a view names."""
    if view is None:
        return set()
    if (tools := view.verdict_plan.tools) is not None:
        return set(tools)
    levels = [*(scope.composition for scope in view.scopes), view.plan.composition]
    return set(view.verdict_plan.capabilities).union(*(level.tool_view or () for level in levels))
