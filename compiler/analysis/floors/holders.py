"""Finds a program's floor holders and their floors, and which agents take over from which."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from cc2.compiler.model import Clause, Program, lineage
from cc2.compiler.semantics import invariant_of, scopes_along, watches_every_state

from .actors import ActorIndex
from .memory import Floor, FloorMemory, Holder


def live_holders(
    program: Program, remembered: Mapping[Holder, FloorMemory], succeeded: Collection[str]
) -> list[Holder]:
    """The holders that are declared, and those that are not but still bind an agent. Scopes come first, root down.

    `succeeded` names the retiring agents whose place a new one takes.
    """
    holders = {("agent", name) for name in program.agents} | {("coalition", name) for name in program.coalitions}
    holders |= {("scope", path) for path in program.scopes}
    inhabited = {path for deepest in program.owners for path in lineage(deepest)}
    in_use = inhabited.union(*map(lineage, program.scopes))
    for (kind, name), memory in remembered.items():
        if (
            (kind == "scope" and name in in_use)
            or (kind == "path" and name in inhabited and name not in program.owners)
            or any(agent in program.agents or agent in succeeded for agent in memory.bound)
            or any(path in inhabited for path in memory.paths)
        ):
            holders.add((kind, name))
    return sorted(holders, key=lambda holder: (holder[0] != "scope", holder))


def predecessors(before: ActorIndex, now: ActorIndex) -> dict[str, list[str]]:
    """For each new agent, the retiring agents that it seems to replace, of those whose paths nobody takes.

    It has one of their tools, or their runtime when either of the two can call any tool.
    """
    program, leaving = now.program, dict[tuple[str, str | None], list[str]]()
    for name, agent in before.program.agents.items():
        if name not in program.agents and agent.scope not in program.owners:
            traits = [("tool", tool) for tool in before.named_tools(name)]
            for trait in traits + [("runtime", agent.runtime)] * bool(agent.runtime):
                leaving.setdefault(trait, []).append(name)
    found = {}
    for name in program.agents.keys() - before.program.agents.keys():
        on_runtime = leaving.get(("runtime", program.agents[name].runtime), ())
        alike = {each for each in on_runtime if None in (before.tools(each), now.tools(name))}
        found[name] = sorted(alike.union(*(leaving.get(("tool", tool), ()) for tool in now.named_tools(name))))
    return found


def handovers(before: ActorIndex, now: ActorIndex) -> dict[str, list[tuple[str, str]]]:
    """For each agent, the tools that it gains while another agent and its path lose them, as (giver, tool) pairs."""
    program, lost = now.program, dict[str, list[str]]()
    for name, agent in before.program.agents.items():
        successor = program.agents.get(name) or program.owners.get(agent.scope)
        for tool in before.named_tools(name):
            if successor is None or not now.may_call(successor.name, tool):
                lost.setdefault(tool, []).append(name)
    return {
        name: [
            (giver, tool)
            for tool in sorted(lost.keys() & now.named_tools(name))
            if name not in before.program.agents or not before.may_call(name, tool)
            for giver in lost[tool]
        ]
        for name in (program.agents if lost else ())
    }


def scopes_above(program: Program, holder: Holder) -> list[str]:
    kind, name = holder
    if kind == "coalition":
        return []
    return lineage(name)[:-1] if kind == "scope" else lineage(program.agents[name].scope)


def floors_of(actors: ActorIndex, holder: Holder) -> list[Floor]:
    """The floors of a live coalition, or all that bind a scope or an agent other than its coalitions' floors."""
    (kind, name), program = holder, actors.program
    if kind == "coalition":
        return _floors(program.coalitions[name].clauses, holder)
    if kind == "scope":
        return [floor for scope in scopes_along(program, name) for floor in _floors(scope.clauses, (kind, scope.path))]
    floors = []
    for rule in actors.rules(name):
        if rule.clause.kind == "floor" and rule.holder_kind != "coalition":
            clause: Clause | None = rule.clause
            if rule.holder_kind == "agent" and rule.holder != name and rule.clause.on is None:
                clause = for_tools(rule.clause, actors.tools(name))
            floors += _floors([clause] if clause else [], (rule.holder_kind, rule.holder))
    for _, behavior in sorted(program.agents[name].behaviors.items()):
        floors += _floors(behavior.clauses, holder, behavior.name)
    return floors


def for_tools(floor: Clause, tools: Collection[str] | None) -> Clause | None:
    """An inherited floor, narrowed to an agent that may call only these tools (None for any).

    None if it does not apply.
    """
    if tools is None or watches_every_state(floor):
        return floor
    covered = tuple(sorted(filter(floor.covers, tools)))
    if not covered:
        return None
    # A floor with temporal operators would see other runs with another `on:`.
    return floor if invariant_of(floor.condition) is None else replace(floor, on=covered)


def _floors(clauses: Iterable[Clause], holder: Holder, behavior: str | None = None) -> list[Floor]:
    floors = (clause for clause in clauses if clause.kind == "floor")
    return [Floor(clause=clause, holder_kind=holder[0], holder=holder[1], behavior=behavior) for clause in floors]
