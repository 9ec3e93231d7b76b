"""The stored record of each declaration of a program. Spans never count toward equality or a digest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from ..source import Span
from .codec import stored
from .expressions import TRUE, Expression

Phase: TypeAlias = Literal["retrieve", "route", "act", "learn", "consolidate"]
ArgumentType: TypeAlias = Literal["number", "string", "boolean", "list", "map", "secret"]
DEFAULT_TRIES = 10

ClauseKind: TypeAlias = Literal["hard", "shield", "floor", "escalate", "prefer", "soft", "budget"]

ROOT_SCOPE = "/"
EMIT_EVENT = "emit_event"
# The plugin, or the key of the metadata, that makes an agent with no `runtime:` a chat agent.
_PROMPT = "prompt"
REQUESTER = "requester"

# Marks a tuple whose order means nothing, so that a digest sorts it.
UNORDERED = {"unordered": True}


@dataclass(frozen=True, slots=True, kw_only=True)
class Placed:
    """A record that knows where it was written.

    `span` covers the whole declaration, and is None for one made in Python.
    """

    span: Span | None = field(default=None, compare=False, repr=False)


@stored("fact_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class FactPlan(Placed):
    """A declared fact. `initially` is None for `:unknown`, and `known_to` is None when everyone knows the fact."""

    name: str
    initially: bool | None = False
    known_to: tuple[str, ...] | None = None


@stored("capability")
@dataclass(frozen=True, slots=True, kw_only=True)
class Capability(Placed):
    """A tool that an actor may call, with its precondition, effects and limits.

    Tuples of names are sorted. `accepts_from`, `feeds_into`, `args` and `tries` are None when they were not written.
    """

    name: str
    requires: Expression = TRUE
    sets: tuple[str, ...] = ()
    clears: tuple[str, ...] = ()
    may_set: tuple[str, ...] = ()
    may_clear: tuple[str, ...] = ()
    times: int | None = None
    cost: int | float = 0
    confidence: int | float = 1
    latency: int | float = 0
    min_confidence: int | float | None = None
    accepts_from: tuple[str, ...] | None = None
    feeds_into: tuple[str, ...] | None = None
    phase: Phase | None = None
    args: Mapping[str, ArgumentType] | None = None
    repeatable: bool = False
    reveals: tuple[str, ...] = ()
    fair: bool = False
    tries: int | None = None
    delegates_to: str | None = None

    @property
    def most_tries(self) -> int:
        """How often a coalition's run tries it from one state before it asks a person."""
        return DEFAULT_TRIES if self.tries is None else self.tries

    @property
    def changes(self) -> frozenset[str]:
        """Every fact that a call could change."""
        return frozenset((*self.sets, *self.clears, *self.may_set, *self.may_clear))

    @property
    def secret_arguments(self) -> list[str]:
        return [name for name, kind in (self.args or {}).items() if kind == "secret"]

    @property
    def certain(self) -> dict[str, bool]:
        """The value of each fact that a call which returns is sure to give one."""
        return dict.fromkeys(self.sets, True) | dict.fromkeys(self.clears, False)


@stored("approval_terms")
@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalTerms:
    """The options of an `escalate`: who must approve a call, how many of them, and within how many seconds.

    `by` is a group, or `REQUESTER` for the run's own user. With None, any reviewer may answer.
    """

    by: str | None = None
    approvals: int = 1
    expires: int | float | None = None

    def meets(self, other: ApprovalTerms) -> bool:
        """Whether answers that satisfy these terms always satisfy the other too."""
        in_time = other.expires is None or (self.expires is not None and self.expires <= other.expires)
        return other.by in (None, self.by) and self.approvals >= other.approvals and in_time


ANY_REVIEWER = ApprovalTerms()


@stored("clause")
@dataclass(frozen=True, slots=True, kw_only=True)
class Clause(Placed):
    """One line of a `govern` block, or a coalition's shield, floor or budget.

    `condition` is as written, less any `entrench(...)`; `semantics.formulas` adds the implied `always`.
    `on` is None when the clause covers every tool. `cost` and `calls` belong to a budget, `weight` to a preference,
    and `terms` to an escalation.

    `label` is the rule's name when the condition was written as one named rule. `message` is what the model and the
    reviewer are told when the clause stops a call. Like the span, neither counts toward equality or a digest.
    """

    kind: ClauseKind
    condition: Expression = TRUE
    on: tuple[str, ...] | None = None
    weight: int | float = 1
    cost: int | float | None = None
    calls: int | None = None
    terms: ApprovalTerms = ANY_REVIEWER
    label: str | None = field(default=None, compare=False)
    message: str | None = field(default=None, compare=False)

    def covers(self, tool: str) -> bool:
        return self.on is None or tool in self.on


@stored("call")
@dataclass(frozen=True, slots=True, kw_only=True)
class Call(Placed):
    """A step that calls one tool."""

    tool: str
    arguments: Mapping[str, Expression] = field(default_factory=dict)


@stored("pipeline")
@dataclass(frozen=True, slots=True, kw_only=True)
class Pipeline(Placed):
    """Calls joined by `&` and `|>`: stages in order, each a set of calls sorted by tool.

    Named pipelines, `id` and `none` are expanded away.
    `fault` is set when the contracts of a CC1 agent make it infeasible, and says why.
    """

    stages: tuple[tuple[Call, ...], ...] = ()
    fault: str | None = None


@stored("choose")
@dataclass(frozen=True, slots=True, kw_only=True)
class Choose(Placed):
    """A step that takes the best option that the rules allow."""

    options: tuple[Call | Pipeline, ...]


@stored("deliberate")
@dataclass(frozen=True, slots=True, kw_only=True)
class Deliberate(Placed):
    """A step that waits for a person unless its condition is false."""

    condition: Expression


@stored("emit")
@dataclass(frozen=True, slots=True, kw_only=True)
class Emit(Placed):
    """A step that emits an event."""

    event: str
    fields: Mapping[str, Expression] = field(default_factory=dict)


Step: TypeAlias = Call | Pipeline | Choose | Deliberate | Emit


@stored("behavior")
@dataclass(frozen=True, slots=True, kw_only=True)
class Behavior(Placed):
    """A sequence of steps that events start, with clauses of its own."""

    name: str
    triggers_on: tuple[str, ...] = ()
    clauses: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    observed: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    steps: tuple[Step, ...] = ()

    @property
    def pipelines(self) -> list[Pipeline]:
        options = (one for step in self.steps for one in (step.options if isinstance(step, Choose) else [step]))
        return [option for option in options if isinstance(option, Pipeline)]


@stored("plugin_use")
@dataclass(frozen=True, slots=True, kw_only=True)
class PluginUse(Placed):
    """A `plugin` line."""

    type: str
    config: Mapping[str, Expression] = field(default_factory=dict)


@stored("composition")
@dataclass(frozen=True, slots=True, kw_only=True)
class Composition:
    """What a scope or an agent is made of. A view of None shows everything.

    `requires` and `optional` map a capability to a version range, and `providers` to a plugin's name.
    `plugins` is keyed by that name: the one given with `as:`, or else the type. `all_tools` is `view tools: :all`.
    """

    capability_view: tuple[str, ...] | None = None
    tool_view: tuple[str, ...] | None = None
    all_tools: bool = False
    requires: Mapping[str, str] = field(default_factory=dict)
    optional: Mapping[str, str] = field(default_factory=dict)
    providers: Mapping[str, str] = field(default_factory=dict)
    plugins: Mapping[str, PluginUse] = field(default_factory=dict)
    metadata: Mapping[str, Expression] = field(default_factory=dict)


@stored("scope_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class ScopePlan(Placed):
    """A `scope` block. It applies to every agent at or below its path.

    Here, and in an agent or a behavior, `observed` holds the clauses of `govern mode: :observe`, which stop nothing.
    """

    path: str
    composition: Composition = field(default_factory=Composition)
    capabilities: Mapping[str, Capability] = field(default_factory=dict)
    clauses: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    observed: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)


@stored("agent_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class AgentPlan(Placed):
    """One revision of an agent: what it declares itself. What its scopes add belongs to the generation."""

    name: str
    revision: str
    scope: str
    runtime: str | None = None
    profile: str | None = None
    composition: Composition = field(default_factory=Composition)
    capabilities: Mapping[str, Capability] = field(default_factory=dict)
    clauses: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    observed: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    behaviors: Mapping[str, Behavior] = field(default_factory=dict)

    @property
    def has_runtime(self) -> bool:
        """Whether it names a runtime, or has the prompt that makes it a chat agent."""
        plugins = {use.type for use in self.composition.plugins.values()}
        return self.runtime is not None or _PROMPT in plugins or _PROMPT in self.composition.metadata


@stored("environment_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class EnvironmentPlan(Placed):
    """An actor that is not an agent, with the moves that it can make."""

    name: str
    capabilities: Mapping[str, Capability] = field(default_factory=dict)


@stored("claim")
@dataclass(frozen=True, slots=True, kw_only=True)
class Claim(Placed):
    """An `owns` line: a member's claim to a task."""

    agent: str
    task: str
    priority: int | float = 0


@stored("assertion")
@dataclass(frozen=True, slots=True, kw_only=True)
class Assertion(Placed):
    """A goal, or a fact or rule that must be common knowledge, which `label` then names."""

    condition: Expression
    label: str | None = field(default=None, compare=False)


@stored("coalition_plan")
@dataclass(frozen=True, slots=True, kw_only=True)
class CoalitionPlan(Placed):
    """A `coalition` block.

    `against` is None when every non-member opposes. `clauses` holds shields, floors and budgets. With a `runtime`,
    that chooses the steps.
    """

    name: str
    revision: str
    agents: tuple[str, ...]
    ensure: Assertion
    against: tuple[str, ...] | None = None
    broadcast: tuple[str, ...] = ()
    common_knowledge: tuple[Assertion, ...] = field(default=(), metadata=UNORDERED)
    claims: tuple[Claim, ...] = field(default=(), metadata=UNORDERED)
    clauses: tuple[Clause, ...] = field(default=(), metadata=UNORDERED)
    compose: Pipeline | None = None
    runtime: str | None = None


@stored("given")
@dataclass(frozen=True, slots=True, kw_only=True)
class Given(Placed):
    """A `given` line of a test."""

    facts: Mapping[str, bool]


@stored("expect_call")
@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectCall(Placed):
    """An `expect` line about a call, with the result and the facts that its tool gives if it is allowed.

    `callers` are the agents that have delegated to this one, outermost first.
    """

    outcome: Literal["allow", "deny", "escalate"]
    agent: str
    call: Call
    returns: Expression | None = None
    reports: Mapping[str, bool | float] = field(default_factory=dict)
    callers: tuple[str, ...] = ()


@stored("expect_never")
@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectNever(Placed):
    """An `expect :never` line: no call for which the condition holds is ever allowed with no person."""

    agent: str
    condition: Expression


@stored("expect_coalition")
@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectCoalition(Placed):
    """An `expect` line about a coalition."""

    coalition: str
    admissible: bool


@stored("set_clock")
@dataclass(frozen=True, slots=True, kw_only=True)
class SetClock(Placed):
    """An `at` line of a test. `time` is in seconds since 1970."""

    time: int | float


@stored("wait")
@dataclass(frozen=True, slots=True, kw_only=True)
class Wait(Placed):
    """A `wait` line of a test."""

    seconds: int | float


@stored("switch_thread")
@dataclass(frozen=True, slots=True, kw_only=True)
class SwitchThread(Placed):
    """A `thread` line of a test. A user or tenant that is None stays as the thread had it."""

    name: str
    user: str | None = None
    tenant: str | None = None


@stored("say")
@dataclass(frozen=True, slots=True, kw_only=True)
class Say(Placed):
    """A `say` line of a test: a message from the user."""

    text: str


TestLine: TypeAlias = Given | SetClock | Wait | SwitchThread | Say | ExpectCall | ExpectNever | ExpectCoalition


@stored("policy_test")
@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyTest(Placed):
    """A `test` block."""

    title: str
    lines: tuple[TestLine, ...] = ()


@stored("former_coalition")
@dataclass(frozen=True, slots=True, kw_only=True)
class FormerCoalition:
    """The floors of a coalition, and the agents that they still bind though those are no longer in it."""

    name: str
    agents: tuple[str, ...]
    floors: tuple[Clause, ...]


@stored("program")
@dataclass(frozen=True, kw_only=True)
class Program:
    """Everything that the files declare, or that one generation holds. Scopes are keyed by path.

    Only a generation has a past. `former_owners` holds the last agent at each vacant path that has an agent below it.
    `earlier_owners` holds, for each path that has one below it, the earlier revisions there that had floors.
    """

    facts: Mapping[str, FactPlan] = field(default_factory=dict)
    scopes: Mapping[str, ScopePlan] = field(default_factory=dict)
    agents: Mapping[str, AgentPlan] = field(default_factory=dict)
    environments: Mapping[str, EnvironmentPlan] = field(default_factory=dict)
    coalitions: Mapping[str, CoalitionPlan] = field(default_factory=dict)
    tests: tuple[PolicyTest, ...] = ()
    former_coalitions: tuple[FormerCoalition, ...] = ()
    former_owners: Mapping[str, AgentPlan] = field(default_factory=dict)
    earlier_owners: Mapping[str, tuple[AgentPlan, ...]] = field(default_factory=dict)

    @cached_property
    def owners(self) -> Mapping[str, AgentPlan]:
        """The agents by their paths."""
        return {agent.scope: agent for agent in self.agents.values()}


def default_scope(agent: str) -> str:
    return f"/agents/{agent}"


def lineage(path: str) -> list[str]:
    """The paths from the root down to `path`, both included."""
    parts = [part for part in path.split("/") if part]
    return [ROOT_SCOPE + "/".join(parts[:depth]) for depth in range(len(parts) + 1)]
