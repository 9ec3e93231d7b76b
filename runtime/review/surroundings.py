"""The structural changes around an agent or a coalition: to its scopes, inherited rules, facts, callees and members."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cc2.compiler.analysis.diff import AgentRole, ProgramVersion
from cc2.compiler.model import FactPlan, Program, ScopePlan, lineage
from cc2.compiler.semantics import VerdictPlan, facts_in, mentioned_facts, show_clause

from ..composition import FieldChange, scope_changes


def around_agent(old: ProgramVersion, new: ProgramVersion, name: str) -> tuple[FieldChange, ...]:
    callees = FieldChange("callees", changed=tuple(_of_others(old, new, sorted(new.callees(name)))))
    inherited = (replace(change, field=field) for _, field, change in _inherited(old, new, name))
    return tuple(filter(None, (*inherited, callees)))


def around_coalition(old: ProgramVersion, new: ProgramVersion, name: str) -> tuple[FieldChange, ...]:
    team = new.program.coalitions[name]
    read = mentioned_facts((), team.clauses).union(facts_in(team.ensure.condition), team.broadcast)
    members = FieldChange("members", changed=tuple(_of_others(old, new, team.agents)))
    return tuple(filter(None, (_fact_changes(old.program, new.program, read), members)))


def _of_others(old: ProgramVersion, new: ProgramVersion, agents: Iterable[str]) -> Iterator[str]:
    """A line for each of these agents that differs."""
    for name in (each for each in agents if each in old.program.agents and each in new.program.agents):
        was, now = (side.program.agents[name].revision for side in (old, new))
        causes = dict.fromkeys(holder for holder, _, change in _inherited(old, new, name) if change)
        if found := [*([f"{was} -> {now}"] if was != now else ()), *causes]:
            yield f"{name}: {', '.join(found)}"


def _inherited(old: ProgramVersion, new: ProgramVersion, name: str) -> Iterator[tuple[str, str, FieldChange]]:
    """Each change, with what holds it and a title for it."""
    before, after = old.program, new.program
    was, now = (lineage(program.agents[name].scope) for program in (before, after))
    for path in (each for each in now if each in was):
        empty = ScopePlan(path=path)
        for change in scope_changes(before.scopes.get(path, empty), after.scopes.get(path, empty)):
            yield f"scope {path}", f"{change.field} of the scope {path}", change
        if path not in (was[-1], now[-1]) and (upper := after.owners.get(path) or before.owners.get(path)):
            for change in scope_changes(before.owners.get(path, empty), after.owners.get(path, empty)):
                yield f"agent {upper.name}", f"{change.field} of the agent {upper.name} above", change
    first, second = (side.version(AgentRole(name)).plan for side in (old, new))
    kept, made = _coalitions_floors(first), _coalitions_floors(second)
    floors = FieldChange("floors of coalitions", tuple(sorted(made - kept)), tuple(sorted(kept - made)))
    for change in (floors, _fact_changes(before, after, first.facts.keys() & second.facts.keys())):
        yield change.field, change.field, change


def _coalitions_floors(plan: VerdictPlan) -> set[str]:
    return {f"{rule.holder}: {show_clause(rule.clause)}" for rule in plan.rules if rule.holder_kind == "coalition"}


def _fact_changes(old: Program, new: Program, names: Iterable[str]) -> FieldChange:
    both = ((old.facts[name], new.facts[name]) for name in sorted(names) if name in old.facts and name in new.facts)
    changed = (
        f"{was.name}: {option} {before} -> {after}"
        for was, now in both
        for option, before, after in zip(("initially", "known to"), _options(was), _options(now), strict=True)
        if before != after
    )
    return FieldChange("facts", changed=tuple(changed))


def _options(fact: FactPlan) -> tuple[str, str]:
    initially = "unknown" if fact.initially is None else json.dumps(fact.initially)
    return initially, "all" if fact.known_to is None else f"[{', '.join(fact.known_to)}]"
