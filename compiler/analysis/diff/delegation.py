"""Compares what an agent can cause through those that it delegates to.

Its own rules are compared on each callee's calls without the callee's rules, so an example may be a call that the
callee itself would deny. That errs toward reporting a difference.
"""

from collections.abc import Iterator
from dataclasses import replace

from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import behaviors_for, caller_plan, delegating_capabilities

from .behaviors import pair_behaviors
from .comparison import Comparison
from .roles import AgentRole, ProgramVersion
from .unmodelled import not_modelled
from .verdicts import VerdictComparer
from .versions import AgentVersion


def callees_in_both(old: ProgramVersion, new: ProgramVersion, agent: str) -> list[str]:
    """Those that the agent delegates to in both programs, at any depth."""
    return sorted(set(old.callees(agent)).intersection(new.callees(agent)))


def compare_delegated_calls(
    programs: tuple[ProgramVersion, ProgramVersion],
    callers: tuple[AgentVersion, AgentVersion],
    callee: str,
    verdicts: VerdictComparer,
) -> Iterator[Comparison]:
    """How a callee's calls fare under the caller's rules, and under its own budgets, which count only them."""
    callees = [program.version(AgentRole(callee)) for program in programs]
    judged = (
        replace(caller, plan=caller_plan(caller.plan, theirs.plan), view=theirs.view)
        for caller, theirs in zip(callers, callees, strict=True)
    )
    paired = pair_behaviors(*judged)
    yield verdicts.compare([(paired.old, paired.new)])
    if any(clause.kind == "budget" for version in callees for clause in version.clauses):
        # A budget cannot stand in for a limit that counts the whole thread, nor the other way round.
        for budgets in (True, False):
            paired = pair_behaviors(*(_split(version, budgets=budgets) for version in callees))
            yield verdicts.compare([(paired.old, paired.new)], name_agents=True)


def _split(version: AgentVersion, *, budgets: bool) -> AgentVersion:
    """The version with only its budgets, or with all but those."""
    plan = version.plan
    rules = tuple(rule for rule in plan.rules if (rule.clause.kind == "budget") is budgets)
    behaviors = {
        name: replace(each, clauses=tuple(one for one in each.clauses if (one.kind == "budget") is budgets))
        for name, each in plan.behaviors.items()
    }
    unguarded = {tool: replace(each, requires=ex.TRUE, times=None) for tool, each in plan.capabilities.items()}
    capabilities, preconditions = (unguarded, {}) if budgets else (plan.capabilities, plan.preconditions)
    plan = replace(plan, rules=rules, behaviors=behaviors, capabilities=capabilities, preconditions=preconditions)
    return replace(version, plan=plan)


def compare_callees(
    programs: tuple[ProgramVersion, ProgramVersion], old: AgentVersion, new: AgentVersion
) -> Iterator[Comparison]:
    """Finds the tools that run something else, or whose callee has taken over or given up one of their effects."""
    was, now = delegating_capabilities(old.plan), delegating_capabilities(new.plan)
    for tool in sorted(each for each in {*was, *now} if old.sees(each) and new.sees(each)):
        if was.get(tool) != now.get(tool):
            ran, runs = (f"the agent {each[tool]}" if tool in each else "a tool" for each in (was, now))
            yield not_modelled(f"{tool} ran {ran} and now runs {runs}")
        elif all(was[tool] in each.program.agents for each in programs):
            before, after = (behaviors_for(each.program.agents[was[tool]], tool) for each in programs)
            if before != after:
                yield not_modelled(f"{tool} starts something else in {was[tool]}")
            then, today = (each.delegation.facts_changed_by(was[tool]) for each in programs)
            if moved := sorted((then ^ today) & new.capability(tool).changes):
                yield not_modelled(f"whether {tool} or {was[tool]} changes {', '.join(moved)} has changed")
