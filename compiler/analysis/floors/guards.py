"""Guards: all the conditions on calling one capability, and whether a new guard is as strict as an old one.

Each limit is rewritten as a floor on that one tool, so that implication can compare them. `times: 3` and `budget calls:
3` both become `calls(:tool) <= 3`, so either can replace the other.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from cc2.arith.resource import exact
from cc2.compiler.model import Capability, Clause, Deliberate
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    Read,
    SignedRead,
    delegating_capabilities,
    fact_moves,
    facts_in,
    invariant_of,
    reads_of,
    scopes_along,
    show_clause,
    signed_reads,
    step_calls,
    watches_every_state,
)

from .actors import ActorIndex, HeldCapability
from .memory import CallerClauses, Guard

# Whether the clauses forbid all that another one does, in calls whose arguments have these types, by tool.
ImplicationCheck: TypeAlias = Callable[[Sequence[Clause], Clause, Mapping[str, Mapping[str, str]]], bool]
_Routes: TypeAlias = tuple[tuple[Clause, ...], ...]

_BLOCKING_KINDS = ("hard", "escalate", "shield", "floor", "budget")


def guard_of(actors: ActorIndex, held: HeldCapability) -> Guard:
    """The capability's guard, with every clause that covers the tool. `trimmed` keeps those worth remembering."""
    tool, hidden, routes = held.capability.name, False, _Routes()
    clauses: list[Clause] = []
    if held.kind == "scope":
        clauses = [clause for scope in scopes_along(actors.program, held.name) for clause in scope.clauses]
    elif held.kind == "agent":
        clauses, hidden = [rule.clause for rule in actors.rules(held.name)], not actors.may_call(held.name, tool)
        routes = _routes(actors, held.name, [tool], tool) or ()
    return Guard(
        owner_kind=held.kind,
        owner=held.name,
        capability=held.capability,
        hidden=hidden,
        clauses=_covering(clauses, tool),
        routes=routes,
        callers=tuple(_added_by_callers(actors, held.name, tool, clauses)) if held.kind == "agent" else (),
    )


def _added_by_callers(actors: ActorIndex, agent: str, tool: str, own: Sequence[Clause]) -> Iterator[CallerClauses]:
    above, graph = actors.above(agent), actors.delegation
    for caller in above:
        added = (rule.clause for rule in actors.rules(caller) if rule.clause not in own)
        ways = [way for way, to in delegating_capabilities(graph.plan(caller)).items() if agent in graph.reach(to)]
        # With no route, none of its behaviors leads to the agent, so no call is made for it.
        if (routes := _routes(actors, caller, ways, tool)) != ():
            yield CallerClauses(agent=caller, clauses=_covering(added, tool), routes=routes or ())
    for team in sorted({team for each in (agent, *above) for team in actors.coalitions_of(each)}):
        # Its floors are among its members' rules.
        added = (clause for clause in actors.program.coalitions[team].clauses if clause.kind != "floor")
        yield CallerClauses(agent=team, kind="coalition", clauses=_covering(added, tool))


def with_former_callers(guard: Guard, earlier: Iterable[Guard]) -> Guard:
    """The guard with the clauses of those who have stopped calling on its owner, to be checked if they start again."""
    callers = {each.key: each for one in (*earlier, guard) if one.key == guard.key for each in one.callers}
    return replace(guard, callers=tuple(callers.values()))


def trimmed(guard: Guard) -> Guard:
    """The guard without its spans, and without the clauses that cover the tool but are not meant to stop it."""

    def aimed(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
        return tuple(replace(each, span=None) for each in clauses if _is_aimed_at(each, guard.capability))

    def guarded(routes: _Routes) -> _Routes:
        return kept if all(kept := tuple(map(aimed, routes))) else ()

    callers = (replace(each, clauses=aimed(each.clauses), routes=guarded(each.routes)) for each in guard.callers)
    return replace(
        guard,
        capability=replace(guard.capability, span=None),
        clauses=aimed(guard.clauses),
        routes=guarded(guard.routes),
        callers=tuple(each for each in callers if each.clauses or each.routes),
    )


def conditions(guard: Guard) -> list[ex.Expression]:
    """The guard's conditions. Its floors are left out, since they are checked with their own holders."""
    return (
        []
        if guard.hidden
        else [_required_condition(clause) for clause in _all_clauses(guard) if clause.kind != "floor"]
    )


def helpful_reads(guard: Guard) -> set[SignedRead]:
    """The signed reads that make the guard easier to pass."""
    return signed_reads(conditions(guard))


def how_loosened(old: Guard, new: Guard, implies: ImplicationCheck) -> str | None:
    """A phrase for something that `old` requires of a call and `new` is not proved to, or None."""
    if new.hidden:
        return None
    if old.hidden:
        return "no view hides it"
    for name, kind in (old.capability.args or {}).items():
        read = (each for clause in _all_clauses(old) for each in reads_of(clause.condition))
        if (new.capability.args or {}).get(name) not in (kind, "secret") and Read("args", path=(name,)) in read:
            return f"args.{name} need not be a {kind}"

    def lost_from(clauses: Iterable[Clause], routes: _Routes, given: Sequence[Clause]) -> Clause | None:
        """All of `clauses` were required, and any one of the `routes`."""
        lost = _first_lost(clauses, given, old, new, implies)
        by_route = [_first_lost(before, given, old, new, implies) for before in routes]
        return lost or (by_route[0] if by_route and all(by_route) else None)

    earlier = {each.key: each for each in old.callers}
    for route in new.routes or [()]:
        given = [*_own_limits(new.capability), *new.clauses, *route]
        if lost := lost_from([*_own_limits(old.capability), *old.clauses], old.routes, given):
            return f"it need not pass `{show_clause(lost)}`"
        for caller in (each for each in new.callers if each.key in earlier):
            was, whom = earlier[caller.key], "the coalition " * (caller.kind == "coalition") + caller.agent
            for theirs in caller.routes or [()]:
                if lost := lost_from(was.clauses, was.routes, [*given, *caller.clauses, *theirs]):
                    return f"it need not pass `{show_clause(lost)}` when it is made for {whom}"
    return None


def _first_lost(
    asked: Iterable[Clause], given: Sequence[Clause], old: Guard, new: Guard, implies: ImplicationCheck
) -> Clause | None:
    capability = new.capability
    types = {capability.name: capability.args} if capability.args else {}
    for clause in asked:
        unchanged = clause in given and not _is_eased_by_quantities(clause, old.capability, capability)
        # The floors of an actor that keeps its name are checked by entrenchment itself.
        if unchanged or (clause.kind == "floor" and old.key == new.key):
            continue
        if clause.kind != "budget" and _is_eased_by_quantities(clause, old.capability, capability):
            return clause
        if (goal := _as_floor(clause, old.capability)) is None:
            continue
        candidates = (each for each in given if _can_replace(each, clause, capability))
        if not implies([one for each in candidates if (one := _as_floor(each, capability))], goal, types):
            return clause
    return None


def _is_eased_by_quantities(clause: Clause, old: Capability, new: Capability) -> bool:
    """Whether the capability's own `cost:` or `confidence:` has moved in the clause's favour."""
    if clause.kind == "budget":
        return new.cost < old.cost
    quantities = (each for each in signed_reads([_required_condition(clause)]) if not each.fact)
    pairs = ((getattr(old, each.reading), getattr(new, each.reading), each.upward) for each in quantities)
    return any(now != was and (now > was) is upward for was, now, upward in pairs)


def _can_replace(given: Clause, asked: Clause, capability: Capability) -> bool:
    """Whether one clause can stand in for another.

    A shield or floor reads facts after the call and other clauses before it, and a person can override an escalation.
    """
    if given.kind == "escalate" and not (asked.kind == "escalate" and given.terms.meets(asked.terms)):
        return False
    if _is_monitored(given) == _is_monitored(asked):
        return True
    return capability.changes.isdisjoint(facts_in(given.condition)) and invariant_of(given.condition) is not None


def _as_floor(clause: Clause, capability: Capability) -> Clause | None:
    """The clause as a condition on the calls of this one tool, in the form that implication takes."""
    on = (capability.name,)
    if clause.kind == "budget":
        most = _most_calls(clause, capability)
        return None if most is None else Clause(kind="floor", condition=_at_most(capability.name, most), on=on)
    if _is_monitored(clause) and invariant_of(clause.condition) is None:
        return replace(clause, kind="floor")
    return Clause(kind="floor", condition=_required_condition(clause), on=on)


def _is_aimed_at(clause: Clause, capability: Capability) -> bool:
    if clause.kind == "budget":
        return clause.on is not None or _most_calls(clause, capability) == 0
    if _is_monitored(clause) and watches_every_state(clause):
        return any(signed_read.opposite in fact_moves(capability) for signed_read in signed_reads([clause.condition]))
    return True


def _is_monitored(clause: Clause) -> bool:
    return clause.kind in ("shield", "floor")


def _required_condition(clause: Clause) -> ex.Expression:
    return ex.Negation(clause.condition) if clause.kind == "escalate" else clause.condition


def _own_limits(capability: Capability) -> Iterator[Clause]:
    """`requires:` and `times:`, as the clauses that mean the same."""
    if capability.requires != ex.TRUE:
        yield Clause(kind="hard", condition=capability.requires)
    if capability.times is not None:
        yield Clause(kind="hard", condition=_at_most(capability.name, capability.times))


def _all_clauses(guard: Guard) -> list[Clause]:
    added = (*guard.routes, *(each for caller in guard.callers for each in (caller.clauses, *caller.routes)))
    return [*_own_limits(guard.capability), *guard.clauses, *(clause for clauses in added for clause in clauses)]


def _at_most(tool: str, calls: int) -> ex.Expression:
    return ex.Compare("<=", ex.Calls(tool), ex.Number(calls))


def _most_calls(budget: Clause, capability: Capability) -> int | None:
    affordable = exact(budget.cost) // exact(capability.cost) if budget.cost is not None and capability.cost else None
    return min((limit for limit in (budget.calls, affordable) if limit is not None), default=None)


def _covering(clauses: Iterable[Clause], tool: str) -> tuple[Clause, ...]:
    return tuple(dict.fromkeys(clause for clause in clauses if clause.kind in _BLOCKING_KINDS and clause.covers(tool)))


def _routes(actors: ActorIndex, agent: str, through: Collection[str], tool: str) -> _Routes | None:
    """For each step that calls one of `through`, the behavior's clauses on the tool and the pauses before the step.

    None for an agent that can also make calls outside its behaviors.
    """
    behaviors, routes = actors.program.agents[agent].behaviors, []
    if not behaviors or actors.outside_behaviors(agent):
        return None
    for _, behavior in sorted(behaviors.items()):
        clauses = list(behavior.clauses)
        for step in behavior.steps:
            if isinstance(step, Deliberate):
                clauses.append(Clause(kind="escalate", condition=step.condition))
            elif any(call.tool in through for call in step_calls([step])):
                routes.append(_covering(clauses, tool))
    return tuple(dict.fromkeys(routes))
