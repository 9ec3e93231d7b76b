"""Compares two versions of a coalition, apart from its members' verdicts: its members, opposition, goal and steps."""

from collections.abc import Iterator
from dataclasses import replace

from cc2.compiler.model import Call, CoalitionPlan, Program, codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    assign_owners,
    capabilities_of,
    facts_in,
    invariant_of,
    member_plan,
    needs_monitor,
    rules_of,
    step_calls,
    watches_every_state,
)

from ..normal_form import entails_syntactically, normal_form
from ..satisfiability import satisfiable
from .comparison import Comparison
from .hidden import compare_knowledge
from .unmodelled import compare_unmodelled, unmodelled


def compare_coalition_plans(old: Program, new: Program, name: str) -> Iterator[Comparison]:
    before, after = old.coalitions[name], new.coalitions[name]
    for agent in sorted({*before.agents} ^ {*after.agents}):
        joins = agent in after.agents
        yield Comparison.declared(f"{agent} {'joins' if joins else 'leaves'} {name}", looser=joins)
        inside, outside = (new, old) if joins else (old, new)
        for effect in _effects_of_membership(inside, outside, name, agent):
            yield Comparison(unresolved=(("stricter" if joins else "looser", effect),))
    if codec.digest(before.compose) != codec.digest(after.compose):
        yield Comparison.undecided(f"the pipeline of {name} changed")
    if before.runtime != after.runtime:
        yield Comparison.undecided(f"the runtime that chooses the steps of {name} changed")
    was, now = owners(old, name), owners(new, name)
    for task in sorted({*was, *now}):
        if task in was and task in now and was[task] != now[task]:
            yield Comparison.undecided(f"in {name}, {task} passes from {was[task]} to {now[task]}")
        elif (task in was) != (task in now) and not (before.compose and after.compose):
            yield Comparison.declared(
                f"{name} may {'now' if task in now else 'no longer'} call {task}", looser=task in now
            )
    if now and after.compose is None and not _equivalent(before.ensure.condition, after.ensure.condition):
        yield Comparison.undecided(f"the goal of {name} changed, and so may the calls that its strategy makes")
    yield from compare_opposition(old, new, name)
    yield from compare_knowledge(old, new, name)
    if before.common_knowledge != after.common_knowledge:
        yield Comparison(remarks=(f"the common knowledge of {name} changed, which affects only its proof",))
    yield compare_unmodelled(unmodelled(before, f"coalition {name}"), unmodelled(after, f"coalition {name}"))


def _effects_of_membership(inside: Program, outside: Program, name: str, agent: str) -> Iterator[str]:
    """The ways in which having a member restricts a coalition's runs. `inside` is the program in which it is one."""
    own = (rule.clause for rule in rules_of(inside, agent) if rule.holder_kind != "coalition")
    if any(clause.kind in ("floor", "shield") and needs_monitor(clause) for clause in own):
        yield f"a run of {name} has to meet the shields and floors of {agent} only while that is a member"
    opposes = agent in outside.agents and _opposes(outside.coalitions[name], agent)
    moved = {fact for each in capabilities_of(outside, agent).values() for fact in each.changes} if opposes else set()
    if moved and not moved.isdisjoint(_facts_enabling_steps(outside, name)):
        yield f"{agent} can move against {name} when it is not a member"


def _facts_enabling_steps(program: Program, name: str) -> Iterator[str]:
    """The facts by whose change an opponent could let a member's step run, or the run end well."""
    team = program.coalitions[name]
    yield from facts_in(team.ensure.condition)
    tasks = owners(program, name)
    for member in team.agents:
        plan = member_plan(program, member, name)
        steps = [plan.capabilities[task] for task, owner in tasks.items() if owner == member]
        yield from (fact for step in steps for fact in facts_in(step.requires))
        for clause in (rule.clause for rule in plan.rules):
            read = facts_in(clause.condition)
            # An invariant of every state can deny only a step that changes one of its facts.
            is_invariant = clause.kind in ("floor", "shield") and invariant_of(clause.condition) is not None
            if not (is_invariant and watches_every_state(clause)) or any(read & step.changes for step in steps):
                yield from read


def compare_opposition(old: Program, new: Program, name: str) -> Iterator[Comparison]:
    """Compares who can move against the coalition. An opposing agent's own changes are compared with that agent."""
    before, after = old.coalitions[name], new.coalitions[name]
    if before.against != after.against:
        for agent in sorted((old.agents.keys() & new.agents.keys()) - {*before.agents, *after.agents}):
            if _opposes(before, agent) != _opposes(after, agent):
                yield Comparison.undecided(f"whether {agent} can move against {name} changed")
    for world in sorted({*old.environments, *new.environments}):
        if _moves(old, before, world) != _moves(new, after, world):
            yield Comparison.undecided(f"the moves of the environment {world} against {name} changed")


def owners(program: Program, name: str) -> dict[str, str]:
    return dict(assign_owners(program, program.coalitions[name]).owners)


def steps_of(program: Program, name: str, member: str) -> list[Call]:
    """The calls that a member may be given to make. A strategy writes no arguments."""
    pipeline, tasks = program.coalitions[name].compose, owners(program, name)
    calls = step_calls([pipeline]) if pipeline else (Call(tool=task) for task in tasks)
    return [call for call in calls if tasks.get(call.tool) == member]


def _opposes(team: CoalitionPlan, actor: str) -> bool:
    return team.against is None or actor in team.against


def _moves(program: Program, team: CoalitionPlan, name: str) -> object:
    world = program.environments.get(name)
    if world is None or not _opposes(team, name):
        return None
    guards = {tool: normal_form(move.requires) for tool, move in world.capabilities.items()}
    moves = {tool: replace(move, requires=ex.TRUE) for tool, move in world.capabilities.items()}
    # A guard decides which moves can be observed, so how its facts start and who knows them count too.
    read = sorted(fact for move in world.capabilities.values() for fact in facts_in(move.requires))
    return guards, codec.digest(replace(world, capabilities=moves)), {fact: program.facts[fact] for fact in read}


def _equivalent(first: ex.Expression, second: ex.Expression) -> bool:
    return all(
        entails_syntactically(normal_form(one), normal_form(other))
        or not satisfiable(ex.Conjunction((one, ex.Negation(other))))
        for one, other in ((first, second), (second, first))
    )
