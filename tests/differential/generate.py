"""Random programs of several agents, scopes, behaviors and coalitions."""

from copy import deepcopy

from tests.differential.programs import (
    EFFECTS,
    FACTS,
    TOOLS,
    Agent,
    Behavior,
    Capability,
    Clause,
    Coalition,
    Program,
    Scope,
    Selection,
    declared,
    holders,
    within,
)

NAMES = ("ann", "bob", "cyd", "dee", "eli", "fay")
EVENTS = ("order", "alarm", "audit")
SCOPES = ("/shop", "/lab")


def program(random):
    facts = {name: random.choice([False, False, True, None]) for name in FACTS}
    # Agents mostly agree on what a tool does, as they would in a real program.
    tools = {tool: capability(random) for tool in TOOLS}
    made = Program(facts, {path: Scope() for path in SCOPES}, {})
    for name in NAMES[: random.randint(2, 3)]:
        own = {tool: deepcopy(tools[tool]) for tool in random.sample(TOOLS, random.randint(2, 4))}
        agent = made.agents[name] = Agent(capabilities=own, path=f"{random.choice(SCOPES)}/{name}")
        if random.random() < 0.25:
            agent.view = random.choice(["all", (*own, random.choice(TOOLS))])
        agent.guarded = random.random() < 0.1
        for event in random.sample(EVENTS, random.choice([0, 0, 1, 2])):
            agent.behaviors[f"on_{event}"] = behavior(random, event, list(own))
        agent.clauses = [clause(random, list(own)) for _ in range(random.randint(0, 2))]
    for path, scope in made.scopes.items():
        if (below := tools_below(made, path)) and random.random() < 0.6:
            scope.clauses.append(clause(random, below, "floor"))
    if random.random() < 0.35 and (team := coalition(random, made)):
        made.coalitions["team"] = team
    if random.random() < 0.4:
        _keep_one_floor(random, made)
    return made


def _keep_one_floor(random, made):
    """Among many rules, one that fails is mostly covered by another. So some programs start with a single floor."""
    for holder in holders(made):
        holder.clauses.clear()
    for agent in made.agents.values():
        agent.guarded = False
        for each in agent.capabilities.values():
            each.requires = each.times = None
    agent = random.choice(list(made.agents.values()))
    agent.behaviors.clear()
    tool, other = random.sample(sorted(agent.capabilities), 2)
    changed = [fact for effect in EFFECTS for fact in getattr(agent.capabilities[other], effect)]
    if made.coalitions:
        made.coalitions["team"].clauses.append(Clause("floor", over_facts(random)))
    else:
        condition = random.choice(
            [("total", tool, 150), selected(random, tool), *(literal(random, fact) for fact in changed)]
        )
        agent.clauses.append(Clause("floor", condition, (tool,)))


def tools_below(made, path):
    return sorted({tool for agent in made.agents.values() if within(agent.path, path) for tool in agent.capabilities})


def capability(random):
    fact = (random.choice(FACTS),)
    kinds = [[], ["sets"], ["sets"], ["clears"], ["may_set"], ["may_clear"], *[["may_set", "may_clear"]] * 3]
    made = Capability(**dict.fromkeys(random.choice(kinds), fact), cost=random.choice([0, 0, 1, 3]))
    made.requires = literal(random) if random.random() < 0.25 else None
    made.times = random.randint(1, 2) if random.random() < 0.1 else None
    return made


def literal(random, fact=None):
    atom = ("fact", fact or random.choice(FACTS))
    return atom if random.random() < 0.6 else ("not", atom)


def over_facts(random):
    first, second = random.sample(FACTS, 2)
    return ("implies", ("fact", first), literal(random, second))


def selected(random, tool):
    selection = Selection(random.random() < 0.5, random.random() < 0.4, random.choice([2, 5]), random.random() < 0.7)
    return ("selected", tool, selection, 150 if selection.sums else random.randint(1, 2))


def clause(random, tools, kind=None):
    kind = kind or random.choice(["floor", "floor", "floor", "hard", "shield", "escalate"])
    tool = random.choice(tools)
    if kind in ("floor", "shield") and random.random() < 0.25:
        return Clause(kind, over_facts(random))
    condition = random.choice(
        [
            literal(random),
            literal(random),
            ("amount", 100),
            ("or", ("amount", 100), literal(random)),
            ("total", tool, 150),
            ("calls", random.choice(tools), random.randint(0, 2)),
            ("spent", 4),
            ("scaled", 125),
            selected(random, tool),
            selected(random, tool),
        ]
    )
    return Clause(kind, condition, () if condition[0] in ("amount", "spent") and random.random() < 0.3 else (tool,))


def behavior(random, event, tools):
    steps = random.choices(tools, k=random.randint(1, 3))
    clauses = [clause(random, steps)] if random.random() < 0.25 else []
    if random.random() < 0.25:
        steps.insert(random.randrange(len(steps)), 100)
    return Behavior(event, steps, clauses)


def coalition(random, made):
    members = random.sample(sorted(made.agents), min(2, len(made.agents)))
    held = [(name, tool, each) for name in members for tool, each in declared(made, name).items()]
    if not (setters := [option for option in held if option[2].sets]):
        return None
    member, tool, last = random.choice(setters)
    before = [(name, other) for name, other, _ in held if other != tool]
    steps = [*random.sample(before, min(len(before), random.randint(0, 1))), (member, tool)]
    clauses = [Clause("floor", over_facts(random))] if random.random() < 0.5 else []
    return Coalition(members, last.sets[0], steps, random.random() < 0.7, clauses)
