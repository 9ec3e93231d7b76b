"""Finds changes to what a coalition's members can know. Any such change leaves the comparison undecided.

Their gates judge hidden facts on the states that they think possible. Those depend on which facts are hidden, on the
steps that change or reveal one, and on every move that an opponent could make unseen or because of one.
"""

from collections.abc import Iterator

from cc2.compiler.model import Program, codec
from cc2.compiler.semantics import build_verdict_plan, capabilities_of, hidden_facts

from .comparison import Comparison


def compare_knowledge(old: Program, new: Program, name: str) -> Iterator[Comparison]:
    before, after = (dict(_sources(program, name)) for program in (old, new))
    for source in {**before, **after}:
        if before.get(source) != after.get(source):
            yield Comparison.undecided(f"{source} changed, and so may what the members of {name} can know")


def _sources(program: Program, name: str) -> Iterator[tuple[str, object]]:
    """Each thing that the members' knowledge depends on, by what it is called in a note."""
    team = program.coalitions[name]
    if not (hidden := hidden_facts(program, team.agents)):
        return
    for fact in sorted(hidden):
        yield f"the start of {fact}, or whether it is hidden,", (program.facts[fact].initially,)
    for member in filter(program.agents.__contains__, team.agents):
        for tool, step in capabilities_of(program, member).items():
            if revealed := hidden.intersection(step.reveals):
                yield f"what {member}'s {tool} reveals", revealed
            if changed := hidden & step.changes:
                effects = (step.sets, step.clears, step.may_set, step.may_clear)
                yield f"what {member}'s {tool} does to hidden facts", [changed.intersection(one) for one in effects]
    for agent in sorted(program.agents.keys() - set(team.agents)):
        if team.against is None or agent in team.against:
            plan = build_verdict_plan(program, agent)
            if plan.capabilities and not hidden.isdisjoint(plan.facts):
                rules = sorted(map(codec.digest, plan.rules))
                yield f"what {agent} can do", (codec.digest(plan.capabilities), rules, plan.tools, plan.facts)
