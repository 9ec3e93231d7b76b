"""The result of a proof. Certificates store these records, so their class and field names are a stored format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..model import stored
from ..source import Span

GateName: TypeAlias = Literal["ensure", "common_knowledge", "owns", "compose", "floor", "shield"]

RUNGS: Mapping[GateName, str] = {
    "ensure": "strategic",
    "common_knowledge": "epistemic",
    "owns": "deontic",
    "compose": "alethic",
    "floor": "reflexive",
    "shield": "temporal",
}

SEES_EVERY_FACT = "the coalition sees every fact"

ALWAYS_ASSUMED = (
    "tools do as they are declared to",
    "conditions on run-time data can be met",
    "pauses for a person are approved",
    SEES_EVERY_FACT,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProofLimits:
    """The memory and time allowed for one proof. Past either limit a gate is undecided, which refuses the coalition."""

    max_nodes: int = 20_000_000
    max_seconds: float = 120


@stored("possible")
@dataclass(frozen=True, slots=True, kw_only=True)
class Possible:
    """What the members think possible of some hidden facts: each row of `values` gives one value to each fact."""

    facts: tuple[str, ...]
    values: tuple[tuple[bool, ...], ...]


@stored("move")
@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """One call in a trace, by a member or by the opposition, with the facts that it changed.

    The members do not see a `silent` move. `revealed` is what a step shows them, and `possible` holds whatever they
    think otherwise of the hidden facts after it than before.
    """

    actor: str
    task: str
    opposing: bool = False
    changes: Mapping[str, bool] = field(default_factory=dict)
    silent: bool = False
    revealed: Mapping[str, bool] = field(default_factory=dict)
    possible: tuple[Possible, ...] = ()


@stored("trace")
@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """A start state and the moves after it. `ending` says in words how it ends.

    When `loops_to` is set, the moves from that index on repeat for ever. `possible` is what the members think of the
    hidden facts at the start.
    """

    start: Mapping[str, bool]
    moves: tuple[Move, ...] = ()
    ending: str = ""
    loops_to: int | None = None
    possible: tuple[Possible, ...] = ()


@stored("gate_result")
@dataclass(frozen=True, slots=True, kw_only=True)
class GateResult:
    """The outcome of one gate. `reason` is a sentence for the author, and `span` the clause that it is about."""

    gate: GateName
    status: Literal["passed", "failed", "undecided", "skipped"]
    reason: str
    span: Span | None = None
    trace: Trace | None = None


@stored("obligation")
@dataclass(frozen=True, slots=True, kw_only=True)
class Obligation:
    """A way in which an admissible coalition's run can fall short, and is then escalated to a person."""

    kind: Literal["stall", "goal", "liveness"]
    reason: str
    span: Span | None = None
    trace: Trace | None = None


@stored("worst_case")
@dataclass(frozen=True, slots=True, kw_only=True)
class WorstCase:
    """The most that a strategy spends, and the most steps that it takes.

    None means no bound. Unless `exact`, the figures are upper bounds.
    """

    cost: int | float | None
    steps: int | None
    exact: bool = True

    def __str__(self) -> str:
        limit = "" if self.exact else "at most "
        cost = "unbounded cost" if self.cost is None else f"cost {limit if self.cost else ''}{self.cost:.10g}"
        steps = "unbounded steps" if self.steps is None else f"{limit}{self.steps} step{'s' * (self.steps != 1)}"
        return f"{cost}, {steps}"


@stored("proof")
@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    """The verdict on one coalition.

    `recruit` is set when `ensure` fails, and the three quantities when there is a feasible pipeline. `owners` maps
    each task to its owner. `strategy` holds sample plays of the synthesized strategy, the unopposed one first.
    """

    coalition: str
    revision: str
    gates: tuple[GateResult, ...]
    recruit: tuple[tuple[str, ...], ...] | None = None
    obligations: tuple[Obligation, ...] = ()
    cost: int | float | None = None
    confidence: int | float | None = None
    latency: int | float | None = None
    owners: Mapping[str, str] = field(default_factory=dict)
    strategy: tuple[Trace, ...] = ()
    assumptions: tuple[str, ...] = ()
    worst_case: WorstCase | None = None

    @property
    def failed(self) -> list[str]:
        return sorted(result.gate for result in self.gates if result.status == "failed")

    @property
    def particular_assumptions(self) -> list[str]:
        """Those that come from this program, and not with every proof."""
        return [assumption for assumption in self.assumptions if assumption not in ALWAYS_ASSUMED]

    @property
    def admissible(self) -> bool:
        return all(result.status in ("passed", "skipped") for result in self.gates)
