"""Finds each `reveals:` that shows nobody anything."""

from collections.abc import Iterator
from functools import cache, partial

from ..diagnostics import Diagnostic
from ..model import AgentPlan, Capability, Program, ScopePlan
from ..semantics import capabilities_of, hidden_facts, show_atom


def reveals_nothing(program: Program) -> Iterator[Diagnostic]:
    """One that no coalition has yet is left alone, if not everyone knows the fact."""
    teams_with = cache(partial(_teams_with, program))
    holders: list[ScopePlan | AgentPlan] = [*program.scopes.values(), *program.agents.values()]
    for capability in (one for holder in holders for one in holder.capabilities.values()):
        for fact in capability.reveals:
            if program.facts[fact].known_to is None:
                hint = f"remove it, or hide the fact with `fact {show_atom(fact)}, known_to: []`"
                yield _warning(capability, fact, "is not hidden: everyone knows it", hint)
            elif (teams := teams_with().get((capability.name, fact))) and not any(teams.values()):
                why = f"is not hidden: a member of {show_atom(min(teams))} knows it, and members pool what they know"
                yield _warning(capability, fact, why, "remove it, or take the members out of the fact's `known_to:`")
    for capability in (one for world in program.environments.values() for one in world.capabilities.values()):
        for fact in capability.reveals:
            yield _warning(capability, fact, "only a member's step can show", "move it to a capability of a member")


def _teams_with(program: Program) -> dict[tuple[str, str], dict[str, bool]]:
    """For a tool and a fact that it reveals: the coalitions that have it, each with whether the fact is hidden."""
    found: dict[tuple[str, str], dict[str, bool]] = {}
    for team in program.coalitions.values():
        hidden = hidden_facts(program, team.agents)
        for member in filter(program.agents.__contains__, team.agents):
            for tool, step in capabilities_of(program, member).items():
                for fact in step.reveals:
                    found.setdefault((tool, fact), {})[team.name] = fact in hidden
    return found


def _warning(capability: Capability, fact: str, why: str, hint: str) -> Diagnostic:
    message = f"{show_atom(capability.name)} reveals {fact}(), which {why}"
    return Diagnostic("warning", "reveals_nothing", message, capability.span, hint)
