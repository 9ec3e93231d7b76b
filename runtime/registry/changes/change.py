"""A request to change what is published, and what it would come to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.model import Program, ScopePlan
from cc2.compiler.prover import Proof, ProofLimits
from cc2.compiler.source import Source

from ..bindings import Binding, Key
from ..records import AgentView, Delta, RevisedKind
from .floors import FloorCheck
from .reproving import NewProof


@dataclass(frozen=True, kw_only=True)
class Change:
    """A request to change what is published: files, an install, a retirement, a rollback or the app's root entries.

    `files` is the store's whole program, compiled from `sources` with `warnings`. `install` was made in Python: it
    adds to what is there, and brings back a retired agent. A `host` entry of None is removed.
    `prune` retires what the files lack, and is None where the publisher has no such option.
    `expected_revision` is that of the name being retired or rolled back. `kind` says which that name means, where an
    agent and a coalition share it.
    """

    files: Program | None = None
    sources: Sequence[Source] = ()
    warnings: Sequence[Diagnostic] = ()
    prune: bool | None = False
    install: Program = field(default_factory=Program)
    retire: Sequence[str] = ()
    with_coalitions: bool = False
    rollback: tuple[str, str] | None = None
    kind: RevisedKind | None = None
    host: Mapping[str, Any] = field(default_factory=dict)
    accept_model_change: str | None = None
    reason: str = ""
    reviewer: str = ""
    expected_generation: int | None = None
    expected_revision: str | None = None
    limits: ProofLimits = field(default_factory=ProofLimits)
    progress: Callable[[str], None] | None = None

    @property
    def action(self) -> Literal["publish", "rollback", "install", "retire", "host"]:
        if self.files is not None:
            return "publish"
        if self.rollback:
            return "rollback"
        return "install" if self.install != Program() else "retire" if self.retire else "host"


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A change, checked against generation `base`. With `problems` it cannot be committed.

    `bound` maps what changes to its new binding, or to None when it ends. `moved` are the bindings that keep their
    meaning and move in their files. `agents` are those whose own plan, scopes, facts or coalitions' floors change.
    `new_files` is the digest of each of the change's files, or None if those of the last publish stay.
    """

    change: Change
    base: int
    edition: int
    deltas: tuple[Delta, ...]
    bound: Mapping[Key, Binding | None]
    moved: tuple[Binding, ...]
    new_files: Mapping[str, str] | None
    agents: Mapping[str, AgentView]
    new_proofs: tuple[NewProof, ...]
    floors: FloorCheck
    problems: tuple[Diagnostic, ...]
    notes: tuple[str, ...]

    def with_problems(self, problems: Iterable[Diagnostic]) -> Self:
        errors = (found for found in problems if found.severity == "error")
        return replace(self, problems=tuple(dict.fromkeys((*self.problems, *errors))))

    @property
    def empty(self) -> bool:
        return not self.deltas

    @property
    def generation(self) -> int:
        return self.base + bool(self.deltas)

    @property
    def retired(self) -> tuple[str, ...]:
        return tuple(name for (kind, name), binding in self.bound.items() if kind == "agent" and binding is None)

    @property
    def scopes(self) -> dict[str, ScopePlan | None]:
        return {path: new.plan if new else None for (kind, path), new in self.bound.items() if kind == "scope"}

    @property
    def proofs(self) -> dict[str, Proof]:
        """The proofs of the coalitions that the change could affect."""
        return {new.proof.coalition: new.proof for new in self.new_proofs}


@dataclass(frozen=True, slots=True, kw_only=True)
class Committed:
    """A committed candidate. If it changed nothing, `generation` still serves and there is no certificate."""

    generation: int
    changed: bool
    certificate: str | None
    candidate: Candidate
