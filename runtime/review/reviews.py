"""What replacing a revision means: for calls in general, for the calls already decided, and for the live runs."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.meaning.comparison import Comparison
from cc2.compiler.model.plans import CoalitionPlan, Program, lineage
from cc2.compiler.model.printing import show, show_clause, show_pipeline

from ..composition.diffs import FieldChange, agent_changes
from ..gate.coalitions import plan_for
from ..gate.meaning_diff import compare, compare_coalitions, tool_view
from ..registry import bindings, history
from ..registry.changes import Candidate
from ..registry.publishing import candidate_program
from ..registry.records import AgentView, RevisedKind, generation_label
from ..registry.registry import Registry
from ..running import reads
from ..store.transactions import Transaction
from .flips import Regime, Replay, replay_under

MOST_RUNS = 200
_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class PinnedRun:
    id: str
    state: str
    identity: str
    generation: int

    def __str__(self) -> str:
        return f"{self.id}  {self.state}  {self.identity}  {generation_label(self.generation)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """`old` and `new` are the same revision when it is a scope, a fact or a coalition around it that changes.

    `changes` is the structure, and `runs` are the live ones that stay on the old plan.
    """

    kind: RevisedKind
    name: str
    old: str
    new: str
    meaning: Comparison
    replay: Replay
    runs: tuple[PinnedRun, ...]
    changes: tuple[FieldChange, ...] = ()

    @property
    def heading(self) -> str:
        return f"{self.kind} {self.name}@{self.old} -> {self.name}@{self.new}"

    @property
    def uneventful(self) -> bool:
        """The same revision, in surroundings that changed nothing for it."""
        return self.old == self.new and self.meaning.relation == "equivalent" and not self.meaning.notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "old": self.old,
            "new": self.new,
            **self.meaning.to_json(),
            "changes": [asdict(change) for change in self.changes],
            "replayed": self.replay.replayed,
            "replayed_all": not self.replay.partial,
            "flips": [asdict(flip) | {"sentence": flip.sentence} for flip in self.replay.flips],
            "runs": [asdict(run) for run in self.runs],
        }

    def structure(self) -> list[str]:
        return [self.heading, *(line for change in self.changes for line in change.lines())]

    def lines(self) -> Iterator[str]:
        meaning, replay = self.meaning, self.replay
        yield f"meaning: {meaning.relation}"
        examples = (("looser", meaning.looser), ("stricter", meaning.stricter))
        yield from (f"  {direction}: {example.sentence}" for direction, example in examples if example)
        yield from (f"  note: {note}" for note in meaning.notes)
        latest = " (the latest)" if replay.partial else ""
        yield f"stored decisions: {replay.replayed} replayed{latest}, {len(replay.flips)} would flip"
        yield from listed([f"{flip.sentence} [{flip.certificate}]" for flip in replay.flips])
        yield f"live runs that stay on the old plan: {count_of(self.runs)}"
        yield from listed(list(map(str, self.runs)))

    @property
    def loosening(self) -> Diagnostic | None:
        """The error for `--fail-on looser`. What cannot be decided counts as looser."""
        if not self.meaning.may_be_looser:
            return None
        how = f"is looser: {self.meaning.looser.sentence}" if self.meaning.looser else "cannot be shown to be no looser"
        return Diagnostic("error", "looser", f"{self.heading} {how}", notes=self.meaning.notes)


def listed(items: list[str]) -> Iterator[str]:
    yield from (f"  {item}" for item in items[:_MOST_SHOWN])
    if len(items) > _MOST_SHOWN:
        yield f"  … and {len(items) - _MOST_SHOWN} more, which --json lists"


def count_of(runs: tuple[PinnedRun, ...]) -> str:
    return f"{MOST_RUNS} or more" if len(runs) == MOST_RUNS else str(len(runs))


def live_runs(tx: Transaction, name: str, revision: str | None = None) -> tuple[PinnedRun, ...]:
    """Of the agent or coalition, and of the coalitions in which the agent plays."""
    found = reads.runs(tx, state="live", agent=name, revision=revision, limit=MOST_RUNS)
    return tuple(PinnedRun(run.id, run.state, run.identity, run.generation) for run in found)


def review_revisions(registry: Registry, name: str, old: str, new: str, *, kind: RevisedKind | None = None) -> Review:
    """Each revision is taken with the scopes and facts of the last generation that held it."""
    with registry.store.read() as tx:
        kind = kind or history.kind_of(tx, name)
        before, after = (history.revision(tx, kind, name, revision).generation for revision in (old, new))
    return review_generations(registry, kind, name, before, after)


def review_generations(registry: Registry, kind: RevisedKind, name: str, old: int, new: int) -> Review:
    """Both generations must hold the name."""
    if kind == "coalition":
        with registry.store.read() as tx:
            programs = registry.program(tx, old), registry.program(tx, new)
        return _of_coalition(registry, name, *programs)
    with registry.store.read() as tx:
        before, after = registry.agent(tx, name, old), registry.agent(tx, name, new)
    assert before is not None and after is not None
    return _of_agent(registry, before, after)


def review_change(registry: Registry, candidate: Candidate) -> list[Review]:
    """One for each agent and coalition whose plan is replaced. One that comes out of retirement is held to its last."""
    teams = [name for (kind, name), new in candidate.bound.items() if kind == "coalition" and new]
    with registry.store.read() as tx:
        last = {name: _last_held(tx, "agent", name, candidate.base) for name in candidate.agents}
        agents = [registry.agent(tx, name, generation) for name, generation in last.items() if generation]
        held = {name: _last_held(tx, "coalition", name, candidate.base) for name in sorted(teams)}
        programs = {name: registry.program(tx, generation) for name, generation in held.items() if generation}
    reviews = [_of_agent(registry, old, candidate.agents[old.plan.name]) for old in agents if old]
    if programs and candidate.attempts:
        program = candidate_program(registry, candidate)
        reviews += [_of_coalition(registry, name, old, program) for name, old in programs.items()]
    return reviews


def _last_held(tx: Transaction, kind: RevisedKind, name: str, base: int) -> int | None:
    binding = bindings.latest(tx, kind, name, base)
    return None if binding is None else min(base, (binding.until or base + 1) - 1)


def _of_agent(registry: Registry, before: AgentView, after: AgentView) -> Review:
    old, new = (Regime(view.verdict_plan, tool_view(view.plan, view.scopes)) for view in (before, after))
    with registry.store.read() as tx:
        runs = live_runs(tx, before.plan.name, before.plan.revision)
    return Review(
        kind="agent",
        name=before.plan.name,
        old=before.plan.revision,
        new=after.plan.revision,
        meaning=compare(old.plan, new.plan, old_tools=old.tools, new_tools=new.tools),
        replay=replay_under(registry.store, old, new),
        runs=runs,
        changes=agent_changes(before.plan, after.plan),
    )


def _of_coalition(registry: Registry, name: str, before: Program, after: Program) -> Review:
    old, new = before.coalitions[name], after.coalitions[name]
    replay = Replay()
    for member in sorted(set(old.agents) & set(new.agents)):
        regimes = (_member(program, name, member) for program in (before, after))
        replay += replay_under(registry.store, *regimes, coalition=name)
    with registry.store.read() as tx:
        runs = live_runs(tx, name, old.revision)
    meaning = compare_coalitions(before, after, name)
    return Review(
        kind="coalition",
        name=name,
        old=old.revision,
        new=new.revision,
        meaning=meaning,
        replay=replay,
        runs=runs,
        changes=_coalition_changes(old, new),
    )


def _coalition_changes(old: CoalitionPlan, new: CoalitionPlan) -> tuple[FieldChange, ...]:
    before, after = _written(old), _written(new)
    changes = (
        FieldChange(part, (*sorted(after[part] - lines),), (*sorted(lines - after[part]),))
        for part, lines in before.items()
    )
    return tuple(filter(None, changes))


def _written(plan: CoalitionPlan) -> dict[str, set[str]]:
    return {
        "agents": {*plan.agents},
        "against": {"every non-member"} if plan.against is None else {*plan.against},
        "ensure": {show(plan.ensure.condition)},
        "broadcast": {*plan.broadcast},
        "common knowledge": {show(known.condition) for known in plan.common_knowledge},
        "owns": {f"{claim.agent} {claim.task}, priority: {claim.priority}" for claim in plan.claims},
        "rules": {*map(show_clause, plan.clauses)},
        "compose": {show_pipeline(plan.compose)} if plan.compose else set(),
    }


def _member(program: Program, coalition: str, member: str) -> Regime:
    agent = program.agents[member]
    scopes = (program.scopes[path] for path in lineage(agent.scope) if path in program.scopes)
    return Regime(plan_for(program, member, coalition=coalition), tool_view(agent, scopes))
