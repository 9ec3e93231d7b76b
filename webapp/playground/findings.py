"""What the playground finds in a text. The field names are the API's JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cc2.compiler.prover import Proof
from cc2.runtime.views import ComparisonView


@dataclass(frozen=True, slots=True)
class CoalitionVerdict:
    """A coalition's proof, with the stages of its pipeline."""

    proof: Proof
    stages: list[list[str]]

    @property
    def status(self) -> str:
        return "admissible" if self.proof.admissible else "refused" if self.proof.failed else "undecided"


@dataclass(frozen=True, slots=True, kw_only=True)
class LineFailure:
    """A line of a test that did not hold. `reasons` has the deciding rules, or the calls that refute a claim."""

    file: str
    line: int
    column: int
    got: str
    message: str
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class TestOutcome:
    """The result of one `test` block. `needs_solver` is true of one with an `expect :never`."""

    title: str
    file: str
    line: int
    column: int
    status: Literal["passed", "failed", "undecided"]
    failures: list[LineFailure] = field(default_factory=list)
    needs_solver: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentChoices:
    """What a call of an agent can be tried with: each tool with its declared arguments, and the facts that it knows."""

    agent: str
    tools: Mapping[str, Mapping[str, str]]
    facts: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Findings:
    """Everything that the playground shows about a text, as of one `generation` and `edition` of the store.

    `ok` says that it compiles, its coalitions are admissible and its tests pass. `refusals` are why a publish would
    fail all the same, and `retired` is what it would refuse to drop without `--prune`. `live` is None until it
    compiles and its coalitions are admissible. `left_out` are live files that the store does not keep.
    """

    ok: bool
    compiles: bool = False
    file: str
    generation: int
    edition: int
    diagnostics: list[dict[str, Any]]
    left_out: tuple[str, ...] = ()
    agents: list[str] = field(default_factory=list)
    verdicts: list[CoalitionVerdict] = field(default_factory=list)
    tests: list[TestOutcome] = field(default_factory=list)
    choices: list[AgentChoices] = field(default_factory=list)
    refusals: list[dict[str, Any]] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    live: ComparisonView | None = None
    not_compared: str | None = None
