"""What makes a clause the same across revisions, and which clauses a verdict plan judges by.

A clause is its meaning together with the declaration that holds it. Its line, its message, the names of the rules that
it uses and whether it is only observed are no part of that.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from cc2.compiler.model import AgentPlan, Clause, codec
from cc2.compiler.semantics import Rule, VerdictPlan, show_clause

from ..gate import Origin
from ..registry import LruCache, bindings
from ..store import Transaction
from ..store.repositories import blobs

# They rank options, and judge no call.
_PREFERENCES = ("prefer", "soft")


@dataclass(frozen=True)
class HeldClause:
    """A clause as it is written in a scope, an agent or a coalition, or in a `behavior` of the agent."""

    clause: Clause
    holder_kind: str
    holder: str
    behavior: str | None = None
    observed: bool = False

    @cached_property
    def id(self) -> str:
        return codec.digest((self.clause, self.holder_kind, self.holder, self.behavior))[:16]

    @cached_property
    def text(self) -> str:
        return show_clause(self.clause, by_rule=True)


class BindingClause(NamedTuple):
    """A clause in one agent's plan: as written, as the `rule` that binds this agent, and the `key` of its findings."""

    held: HeldClause
    rule: Rule
    key: str


def clauses_held_by(kind: str, name: str, plan: Any) -> Iterator[HeldClause]:
    """The clauses of a scope, an agent or a coalition. The enforced ones come first."""
    behaviors = plan.behaviors.values() if isinstance(plan, AgentPlan) else ()
    for field in ("clauses", "observed"):
        for block, behavior in ((plan, None), *((each, each.name) for each in behaviors)):
            judging = (each for each in getattr(block, field, ()) if each.kind not in _PREFERENCES)
            yield from (HeldClause(each, kind, name, behavior, field == "observed") for each in judging)


def _bound_by(plan: VerdictPlan) -> Iterator[BindingClause]:
    def bound(rules: Iterable[Rule], behavior: str | None, *, observed: bool) -> Iterator[BindingClause]:
        for rule in (each for each in rules if each.clause.kind not in _PREFERENCES):
            holder = (rule.holder_kind, rule.holder) if behavior is None else ("agent", plan.agent)
            yield BindingClause(HeldClause(rule.clause, *holder, behavior, observed), rule, Origin.of(rule).key)

    yield from bound(plan.rules, None, observed=False)
    yield from bound(plan.observed, None, observed=True)
    for name, behavior in plan.behaviors.items():
        for clauses, observed in ((behavior.clauses, False), (behavior.observed, True)):
            rules = (Rule(clause=each, holder_kind="behavior", holder=name) for each in clauses)
            yield from bound(rules, name, observed=observed)


# By the digest of a plan, which has the same meaning in every store: its agent and its clauses.
_PLANS: LruCache[tuple[str, list[BindingClause]]] = LruCache(2_048)


class PlanClauses:
    """Finds the clauses of verdict plans, within one transaction."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._written: dict[tuple[str, str, int], list[set[Clause]]] = {}

    def of(self, digest: str, generation: int, plan: VerdictPlan | None = None) -> list[BindingClause]:
        """Give the `plan` if it is at hand. One that the store lacks has no clauses."""
        if digest not in _PLANS and (plan := plan or self._stored(digest)) is None:
            return []
        agent, found = _PLANS.get(digest, lambda: _agent_and_clauses(plan or self._stored(digest)))
        return [self._as_written(each, agent, generation) for each in found]

    def _stored(self, digest: str) -> VerdictPlan | None:
        text = blobs.get(self._tx, digest)
        try:
            return None if text is None else codec.decode(VerdictPlan, json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            # `cc2 audit verify --replay` reports a damaged plan. It must not stop the counting of other plans.
            return None

    def _as_written(self, bound: BindingClause, agent: str, generation: int) -> BindingClause:
        """An agent inherits a clause of one above it with an `on:`, which the holder may not have written."""
        held = bound.held
        if held.clause.on is None or held.holder_kind == "scope" or (held.holder_kind, held.holder) == ("agent", agent):
            return bound
        bare = replace(held.clause, on=None)
        for written in self._revisions(held, generation):
            if held.clause in written:
                break
            if bare in written:
                return bound._replace(held=replace(held, clause=bare))
        return bound

    def _revisions(self, held: HeldClause, generation: int) -> list[set[Clause]]:
        """The clauses of each revision of the holder, the latest first."""
        kind, name = held.holder_kind, held.holder
        if (kind, name, generation) not in self._written:
            found = bindings.up_to(self._tx, "agent" if kind == "agent" else "coalition", name, generation)
            self._written[kind, name, generation] = [
                {*each.plan.clauses, *getattr(each.plan, "observed", ())} for each in found
            ]
        return self._written[kind, name, generation]


def _agent_and_clauses(plan: VerdictPlan | None) -> tuple[str, list[BindingClause]]:
    return ("", []) if plan is None else (plan.agent, list(_bound_by(plan)))
