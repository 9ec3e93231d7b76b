"""Edits that people make to a program. Each changes it in place, and raises IndexError where it does not apply."""

from copy import deepcopy
from dataclasses import replace

from tests.differential import generate
from tests.differential.programs import EFFECTS, FACTS, LIMITS, TOOLS, Agent, Behavior, Capability, Clause, holders

STRUCTURAL, REWORDINGS, TIGHTENINGS = [], [], []


def listed_in(edits):
    return lambda edit: edits.append(edit) or edit


structural, rewording, tightening = map(listed_in, (STRUCTURAL, REWORDINGS, TIGHTENINGS))


def _agent(random, program):
    return random.choice(list(program.agents.items()))


def _new_name(random, program):
    return random.choice([name for name in generate.NAMES if name not in program.agents])


def _clause(random, program, wanted=lambda clause: True):
    return random.choice([(holder, each) for holder in holders(program) for each in holder.clauses if wanted(each)])


def _capability(random, program, wanted=lambda capability: True):
    held = [(agent, *each) for agent in program.agents.values() for each in agent.capabilities.items()]
    return random.choice([each for each in held if wanted(each[2])])


def _behavior(random, program):
    return random.choice([(agent, title) for agent in program.agents.values() for title in agent.behaviors])


def _name_in_view(agent, tool):
    if agent.view != "all":
        agent.view = tuple(dict.fromkeys([*(agent.view or agent.capabilities), tool]))


@rewording
def negate_twice(random, program):
    _, clause = _clause(random, program)
    clause.condition = ("not", ("not", clause.condition))


@rewording
def spell_out_an_implication(random, program):
    _, clause = _clause(random, program, lambda each: each.condition[0] == "implies")
    clause.condition = ("not", ("and", clause.condition[1], ("not", clause.condition[2])))


@rewording
def say_a_clause_twice(random, program):
    _, clause = _clause(random, program)
    clause.condition = ("and", clause.condition, clause.condition)


@tightening
def lower_a_limit(random, program):
    _, clause = _clause(random, program, lambda each: each.condition[0] in LIMITS and each.condition[-1] > 0)
    clause.condition = (*clause.condition[:-1], clause.condition[-1] // 2)


def _change_a_selection(random, program, **changes):
    _, clause = _clause(random, program, lambda each: each.condition[0] == "selected")
    kind, tool, selection, limit = clause.condition
    clause.condition = (kind, tool, replace(selection, **changes), limit)


@tightening
def lengthen_a_window(random, program):
    _change_a_selection(random, program, hours=8)


@tightening
def count_across_threads(random, program):
    _change_a_selection(random, program, across=True)


@structural
def select_other_calls(random, program):
    _change_a_selection(
        random, program, **random.choice([{"hours": 2}, {"across": False}, {"keyed": True}, {"keyed": False}])
    )


@tightening
def add_a_clause(random, program):
    _, agent = _agent(random, program)
    agent.clauses.append(generate.clause(random, list(agent.capabilities)))


@tightening
def add_a_guard(random, program):
    _capability(random, program, lambda each: not each.requires)[2].requires = generate.literal(random)


@structural
def raise_a_limit(random, program):
    _, clause = _clause(random, program, lambda each: each.condition[0] in LIMITS)
    clause.condition = (*clause.condition[:-1], clause.condition[-1] * 10 + 1)


@structural
def drop_a_clause(random, program):
    holder, clause = _clause(random, program)
    holder.clauses.remove(clause)


@structural
def change_a_clauses_kind(random, program):
    _clause(random, program)[1].kind = random.choice(["floor", "shield", "hard", "escalate"])


@structural
def aim_a_clause_elsewhere(random, program):
    _clause(random, program)[1].on = (_capability(random, program)[1],)


@structural
def move_a_clause(random, program):
    holder, clause = _clause(random, program)
    holder.clauses.remove(clause)
    random.choice(holders(program)).clauses.append(clause)


@structural
def rename_an_agent(random, program):
    (old, agent), new = _agent(random, program), _new_name(random, program)
    program.agents[new] = program.agents.pop(old)
    for team in program.coalitions.values():
        team.members = [new if member == old else member for member in team.members]
        team.steps = [(new if member == old else member, tool) for member, tool in team.steps]
    if random.random() < 0.4:
        agent.path = f"{agent.path.rpartition('/')[0]}/{new}"
    if random.random() < 0.4:
        agent.clauses.clear()


@structural
def move_an_agent(random, program):
    name, agent = _agent(random, program)
    above = [*generate.SCOPES, "/yard", *(other.path for other in program.agents.values() if other is not agent)]
    agent.path = f"{random.choice(above)}/{name}"


@structural
def swap_two_paths(random, program):
    (_, one), (_, other) = _agent(random, program), _agent(random, program)
    one.path, other.path = other.path, one.path


@structural
def retire_an_agent(random, program):
    del program.agents[random.choice(list(program.agents)[1:])]


@structural
def add_an_agent(random, program):
    """It has a neighbour's tools: declared alike, declared with no effect, named in a view, or not named at all."""
    name, (_, neighbour) = _new_name(random, program), _agent(random, program)
    above = random.choice([neighbour.path, neighbour.path.rpartition("/")[0]])
    agent = program.agents[name] = Agent(path=f"{above}/{name}")
    match random.randrange(4):
        case 0:
            agent.capabilities = deepcopy(neighbour.capabilities)
        case 1:
            agent.capabilities = {tool: Capability() for tool in neighbour.capabilities}
        case 2:
            agent.view = tuple(neighbour.capabilities)


@structural
def add_a_capability(random, program):
    _, agent = _agent(random, program)
    tool = random.choice([tool for tool in TOOLS if tool not in agent.capabilities])
    agent.capabilities[tool] = random.choice([Capability(), generate.capability(random)])


@structural
def leave_a_tool_undeclared(random, program):
    agent, tool, _ = _capability(random, program)
    if random.random() < 0.7:
        _name_in_view(agent, tool)
    del agent.capabilities[tool]


@structural
def move_a_capability_up(random, program):
    agent, tool, capability = _capability(random, program)
    path = random.choice([path for path in program.scopes if agent.path.startswith(path)])
    program.scopes[path].capabilities[tool] = capability
    for other in program.agents.values():
        if other.path.startswith(path):
            other.capabilities.pop(tool, None)


@structural
def change_an_effect(random, program):
    capability, fact = _capability(random, program)[2], random.choice(FACTS)
    chosen = random.choice([[], *([effect] for effect in EFFECTS), ["may_set", "may_clear"]])
    for effect in EFFECTS:
        others = tuple(each for each in getattr(capability, effect) if each != fact)
        setattr(capability, effect, (*others, fact) if effect in chosen else others)


@structural
def drop_a_guard(random, program):
    capability = _capability(random, program, lambda each: each.requires or each.times)[2]
    capability.requires = capability.times = None


@structural
def change_a_cost(random, program):
    _capability(random, program)[2].cost = random.choice([0, 1, 3])


@structural
def change_a_view(random, program):
    holder = random.choice([*program.agents.values(), *program.agents.values(), *program.scopes.values()])
    holder.view = random.choice([None, "all", tuple(random.sample(TOOLS, 4))])


@structural
def change_how_a_fact_starts(random, program):
    program.facts[random.choice(FACTS)] = random.choice([False, True, None])


@structural
def add_or_remove_a_plugin(random, program):
    agents = list(program.agents.values())
    agent = random.choice([each for each in agents if each.guarded] or agents)
    agent.guarded = not agent.guarded


@structural
def hand_an_agent_to_a_model(random, program):
    _behavior(random, program)[0].behaviors.clear()


@structural
def add_a_behavior(random, program):
    _, agent = _agent(random, program)
    event = random.choice(generate.EVENTS)
    agent.behaviors[f"on_{event}"] = generate.behavior(random, event, list(agent.capabilities))


@structural
def rename_a_behavior(random, program):
    agent, title = _behavior(random, program)
    old = agent.behaviors.pop(title)
    bare = Behavior(old.event, [step for step in old.steps if isinstance(step, str)])
    agent.behaviors[f"{title}_2"] = random.choice([old, bare])


@structural
def change_a_behaviors_steps(random, program):
    agent, title = _behavior(random, program)
    steps = agent.behaviors[title].steps
    random.shuffle(steps)
    if len(steps) > 1 and random.random() < 0.5:
        steps.pop()


@structural
def form_a_coalition(random, program):
    if team := generate.coalition(random, program):
        program.coalitions[random.choice(["team", "crew"])] = team


@structural
def retire_a_coalition(random, program):
    del program.coalitions[random.choice(list(program.coalitions))]


@structural
def change_a_coalition(random, program):
    team = random.choice(list(program.coalitions.values()))
    team.members = sorted({_agent(random, program)[0], *(member for member, _ in team.steps)})
    team.composed = random.random() < 0.7


@structural
def add_a_floor_to_a_scope(random, program):
    path, scope = random.choice(list(program.scopes.items()))
    tools = generate.tools_below(program, path)
    scope.clauses.append(random.choice([generate.clause(random, tools, "floor"), Clause("floor", ("spent", 4))]))


def edited(random, program):
    """A changed copy, and the edits that made it: one rewording, one tightening, or one or two structural edits."""
    while True:
        family = random.choices([STRUCTURAL, REWORDINGS, TIGHTENINGS], [8, 1, 1])[0]
        chosen = random.choices(family, k=random.choice([1, 1, 2]) if family is STRUCTURAL else 1)
        copy = deepcopy(program)
        try:
            for edit in chosen:
                edit(random, copy)
        except IndexError:
            continue
        if copy != program:
            return copy, chosen
