"""Sets aside the rules that two versions share, for when no example can be built that passes them too.

The solver cannot make up a string for every pattern. If `matches(args.id, …)` is in both versions and only a limit has
changed, the example is found without that rule, and says that the call must also pass it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from cc2.compiler.model import Clause
from cc2.compiler.model import expressions as ex

from ..versions import AgentVersion


def without_shared(
    first: AgentVersion, second: AgentVersion, may_go: Callable[[Clause], bool]
) -> tuple[AgentVersion, AgentVersion, list[Clause]]:
    """The versions without those parts of their conditions that both have and that `may_go`, and those parts."""
    shared = [part for part in _all_parts(first) if part in set(_all_parts(second)) and may_go(part[0])]
    return _without(first, set(shared)), _without(second, set(shared)), list(dict.fromkeys(part for part, _ in shared))


def only(version: AgentVersion, clause: Clause) -> AgentVersion:
    """The version with no condition but one of its parts."""
    return _without(version, {part for part in _all_parts(version) if part[0] != clause})


def _all_parts(version: AgentVersion) -> Iterator[tuple[Clause, object]]:
    """Each part, with all else that its meaning depends on."""
    plan = version.plan
    for rule in plan.rules:
        yield from ((part, (rule.audience, version.counts_other_members(rule))) for part in _parts(rule.clause))
    for name, behavior in plan.behaviors.items():
        yield from ((part, name) for clause in behavior.clauses for part in _parts(clause))
    for tool, capability in plan.capabilities.items():
        if tool not in plan.preconditions:
            yield from ((part, tool) for part in _parts(_guard(capability.requires, tool)))


def _without(version: AgentVersion, dropped: set[tuple[Clause, object]]) -> AgentVersion:
    def kept(clause: Clause, context: object) -> list[Clause]:
        return [part for part in _parts(clause) if (part, context) not in dropped]

    plan = version.plan
    rules = [
        replace(rule, clause=part)
        for rule in plan.rules
        for part in kept(rule.clause, (rule.audience, version.counts_other_members(rule)))
    ]
    behaviors = {
        name: replace(each, clauses=tuple(part for clause in each.clauses for part in kept(clause, name)))
        for name, each in plan.behaviors.items()
    }
    capabilities = {
        tool: replace(
            each,
            requires=ex.Conjunction((ex.TRUE, *(part.condition for part in kept(_guard(each.requires, tool), tool)))),
        )
        for tool, each in plan.capabilities.items()
    }
    return replace(version, plan=replace(plan, rules=tuple(rules), behaviors=behaviors, capabilities=capabilities))


def _guard(requires: ex.Expression, tool: str) -> Clause:
    return Clause(kind="hard", condition=requires, on=(tool,))


def _parts(clause: Clause) -> list[Clause]:
    """Clauses that together stop what this one does."""
    node = clause.condition
    on_each_call = clause.kind == "hard" or (clause.on is not None and not ex.is_temporal(node))
    if isinstance(node, ex.Disjunction if clause.kind == "escalate" else ex.Conjunction) and (
        on_each_call or clause.kind == "escalate"
    ):
        return [part for each in ex.children(node) for part in _parts(replace(clause, condition=each, label=None))]
    return [clause]
