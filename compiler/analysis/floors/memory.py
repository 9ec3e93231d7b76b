"""The stored record of a holder's floors and their model. Field names and tags here are a stored format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from cc2.compiler.model import Capability, Clause, stored
from cc2.compiler.semantics import show_clause
from cc2.compiler.source import Span

# A kind and a name. The kinds are "scope", "agent", "coalition", and "path" for the last agent that owned one.
Holder: TypeAlias = tuple[str, str]
# A kind of gap, and the names that tell it from others of its kind. See `gaps.py`.
Gap: TypeAlias = tuple[str, ...]
Option: TypeAlias = Literal["sets", "clears", "may_set", "may_clear", "reveals"]

VERSION = 2
# The options that move a fact toward each value.
TOWARD: Mapping[bool, tuple[Option, Option]] = {True: ("may_set", "sets"), False: ("may_clear", "clears")}


@stored("floor")
@dataclass(frozen=True, slots=True, kw_only=True)
class Floor:
    """A floor, and where it was written. One in a behavior applies only while that runs."""

    clause: Clause
    holder_kind: str
    holder: str
    behavior: str | None = None

    @property
    def text(self) -> str:
        return show_clause(self.clause)


@stored("effect")
@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class Effect:
    """One declared change to a fact, or report of it.

    `inherited` marks a capability from above, as it reaches the agent `owner`.
    """

    owner_kind: str
    owner: str
    capability: str
    option: Option
    inherited: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.owner_kind, self.owner, self.capability

    @property
    def is_sure(self) -> bool:
        return self.option in ("sets", "clears")

    @property
    def subject(self) -> str:
        return f"{self.capability} of {self.owner_kind} {self.owner}"

    @property
    def verb(self) -> str:
        return self.option.replace("_", " ")


@stored("fact_memory")
@dataclass(frozen=True, slots=True, kw_only=True)
class FactMemory:
    """How a fact starts and what changes it. `knowers` is None for everyone, and is kept only for a fact under `knows`.

    `everywhere` is False for a fact that only inherited floors read. Their scope then remembers all its effects, and
    the agent only its own.
    """

    initially: bool | None = False
    knowers: tuple[str, ...] | None = None
    effects: tuple[Effect, ...] = ()
    everywhere: bool = True


@stored("caller_clauses")
@dataclass(frozen=True, slots=True, kw_only=True)
class CallerClauses:
    """The clauses that an agent, or a coalition, adds to a guard in the calls that are made for it.

    An agent that delegates only from behaviors has `routes`, as a `Guard` has.
    """

    agent: str
    kind: Literal["agent", "coalition"] = "agent"
    clauses: tuple[Clause, ...] = ()
    routes: tuple[tuple[Clause, ...], ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.agent


@stored("guard")
@dataclass(frozen=True, slots=True, kw_only=True)
class Guard:
    """All the conditions on one actor's calls of one capability.

    `hidden` is set when a view keeps the tool from the actor. An agent that calls the tool only from behaviors has
    `routes`: for each such step, the clauses that its behavior adds. `callers` are the agents that delegate to it, at
    any depth, and the coalitions that it or they belong to.
    """

    owner_kind: str
    owner: str
    capability: Capability
    hidden: bool = False
    clauses: tuple[Clause, ...] = ()
    routes: tuple[tuple[Clause, ...], ...] = ()
    callers: tuple[CallerClauses, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.owner_kind, self.owner, self.capability.name


@stored("counted_agent")
@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class CountedAgent:
    """An agent whose calls on other threads a floor has counted, with a path that it had."""

    name: str
    path: str


@stored("floor_memory")
@dataclass(frozen=True, slots=True, kw_only=True)
class FloorMemory:
    """A holder's floors, and the declarations that gave them their meaning when they were last published.

    A record of version 1 lacks `guards` and the fields after it.
    """

    floors: tuple[Floor, ...] = ()
    facts: Mapping[str, FactMemory] = field(default_factory=dict)
    # By capability, when a floor reads them.
    costs: Mapping[str, int | float] = field(default_factory=dict)
    confidences: Mapping[str, int | float] = field(default_factory=dict)
    # A coalition's members, the agents under a scope whose floors read facts, or the last owner of a path.
    members: tuple[str, ...] = ()
    # For each behavior that has a floor, every event that has ever started it.
    triggers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()
    # For a coalition: the agents that its floors have bound, their paths, and the opponents that could break one.
    bound: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    opponents: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # For floors with selections: whom `across:` has counted, by where they were written, and the guards on the calls
    # that help them. See `selections.py`.
    counted: Mapping[str, tuple[CountedAgent, ...]] = field(default_factory=dict)
    selected_guards: tuple[Guard, ...] = ()
    version: int = 1

    def passed_on(self, old: str, new: str) -> "FloorMemory":
        """The record with the agent `old` renamed to `new`, which takes its place."""

        def named(kind: str, name: str) -> str:
            return new if (kind, name) == ("agent", old) else name

        facts = {
            name: replace(
                fact,
                effects=tuple(replace(each, owner=named(each.owner_kind, each.owner)) for each in fact.effects),
                knowers=fact.knowers and (*fact.knowers, *[new] * (old in fact.knowers)),
            )
            for name, fact in self.facts.items()
        }

        def renamed(guard: Guard) -> Guard:
            callers = tuple(replace(each, agent=named(*each.key)) for each in guard.callers)
            return replace(guard, owner=named(guard.owner_kind, guard.owner), callers=callers)

        guards, selected = (tuple(map(renamed, kept)) for kept in (self.guards, self.selected_guards))
        gaps = tuple((kind, named("agent", name), *rest) for kind, name, *rest in self.gaps)
        return replace(self, facts=facts, guards=guards, gaps=gaps, selected_guards=selected)


# A gap, the floor that it bypasses, a sentence about it, and where to fix it.
FoundGap: TypeAlias = tuple[Gap, Floor, str, Span | None]
