"""Programs as plain data, and their `.cc2` text.

A condition is a tuple: `("fact", f)`, `("not", a)`, `("and" | "or" | "implies", a, b)`, or a limit, which is
`("amount", n)`, `("spent", n)`, `("calls", tool, n)`, `("total", tool, n)`, `("scaled", n)`, which is arithmetic on
the amount, or `("selected", tool, selection, n)`.
"""

from dataclasses import dataclass, field

FACTS = ("checked", "live", "frozen")
TOOLS = ("pay", "ship", "probe", "mark", "note")
LIMITS = ("amount", "spent", "calls", "total", "scaled", "selected")
EFFECTS = ("sets", "clears", "may_set", "may_clear")


@dataclass(frozen=True)
class Selection:
    """The calls that a limit counts, or whose amounts it sums. A `keyed` one takes those of the same amount."""

    sums: bool
    keyed: bool
    hours: int
    across: bool


@dataclass
class Capability:
    sets: tuple = ()
    clears: tuple = ()
    may_set: tuple = ()
    may_clear: tuple = ()
    requires: tuple | None = None
    cost: int = 0
    times: int | None = None


@dataclass
class Clause:
    kind: str
    condition: tuple
    on: tuple = ()


@dataclass
class Behavior:
    """A step is a tool's name, or a number above which the run's amount waits for a person."""

    event: str
    steps: list
    clauses: list = field(default_factory=list)


@dataclass
class Scope:
    """`view` is None, a tuple of tools, or "all". `guarded` mounts a plugin that refuses `pay`."""

    clauses: list = field(default_factory=list)
    capabilities: dict = field(default_factory=dict)
    view: tuple | str | None = None
    guarded: bool = False


@dataclass
class Agent(Scope):
    """With no behavior it is a chat agent, whose model may ask for any tool."""

    path: str = ""
    behaviors: dict = field(default_factory=dict)


@dataclass
class Coalition:
    """`steps` pairs a member with its tool. Unless they are `composed`, runs play the proof's strategy."""

    members: list
    goal: str
    steps: list
    composed: bool = True
    clauses: list = field(default_factory=list)


@dataclass
class Program:
    facts: dict
    scopes: dict
    agents: dict
    coalitions: dict = field(default_factory=dict)


def within(path, upper):
    return path == upper or path.startswith(upper + "/")


def levels(program, name):
    """The scopes and agents on an agent's path, from the root down to the agent itself."""
    above = [*program.scopes.items(), *((each.path, each) for each in program.agents.values())]
    own = program.agents[name].path
    return [holder for path, holder in sorted(above, key=lambda pair: len(pair[0])) if within(own, path)]


def declared(program, name):
    """The nearest declaration of each tool on an agent's path."""
    return {tool: each for level in levels(program, name) for tool, each in level.capabilities.items()}


def holders(program):
    """Everything that can have clauses."""
    behaviors = [behavior for agent in program.agents.values() for behavior in agent.behaviors.values()]
    return [*program.scopes.values(), *program.agents.values(), *behaviors, *program.coalitions.values()]


def text(program):
    starts = {False: "false", True: "true", None: ":unknown"}
    lines = [f"fact :{name}, initially: {starts[value]}" for name, value in program.facts.items()]
    for path, scope in program.scopes.items():
        lines += _block(f'scope "{path}"', _scope(scope))
    for name, agent in program.agents.items():
        body = _scope(agent)
        for title, behavior in agent.behaviors.items():
            steps = _block("sequence", [_step(step) for step in behavior.steps])
            body += _block(f"behavior :{title}, triggers_on: :{behavior.event}", _govern(behavior.clauses) + steps)
        runtime = "" if agent.behaviors else ', runtime: "chat"'
        lines += _block(f'agent :{name}, scope: "{agent.path}"{runtime}', body)
    for name, team in program.coalitions.items():
        body = [f"ensure {team.goal}()", *map(_clause, team.clauses)]
        body += [f"owns :{member}, &{tool}/1" for member, tool in dict.fromkeys(team.steps)]
        body += ["compose " + " |> ".join(_step(tool) for _, tool in team.steps)] if team.composed else []
        lines += _block(f"coalition :{name}, agents: {_names(team.members)}, against: []", body)
    return "\n".join(lines) + "\n"


def _block(head, body):
    return [f"{head} do", *(f"  {line}" for line in body), "end"]


def _names(names):
    return "[" + ", ".join(f":{name}" for name in names) + "]"


def _step(step):
    return f"{step}(amount: input.amount)" if isinstance(step, str) else f"deliberate when: input.amount > {step}"


def _scope(scope):
    lines = [] if scope.view is None else [f"view tools: {':all' if scope.view == 'all' else _names(scope.view)}"]
    lines += ["plugin :guard"] if scope.guarded else []
    return [*lines, *(_capability(*each) for each in scope.capabilities.items()), *_govern(scope.clauses)]


def _capability(name, capability):
    options = [f"{effect}: {_names(facts)}" for effect in EFFECTS if (facts := getattr(capability, effect))]
    options += [f"requires: {_condition(capability.requires)}"] if capability.requires else []
    options += [f"{option}: {value}" for option in ("cost", "times") if (value := getattr(capability, option))]
    return ", ".join([f"capability :{name}", *options])


def _govern(clauses):
    return _block("govern", [_clause(clause) for clause in clauses]) if clauses else []


def _clause(clause):
    forms = {"floor": "floor entrench({})", "escalate": "escalate when: not ({})"}
    written = forms.get(clause.kind, clause.kind + " {}").format(_condition(clause.condition))
    return written + (f", on: {_names(clause.on)}" if clause.on else "")


def _condition(condition):
    match condition:
        case ("fact", name):
            return f"{name}()"
        case ("not", inner):
            return f"not ({_condition(inner)})"
        case ("implies", left, right):
            return f"implies({_condition(left)}, {_condition(right)})"
        case ("and" | "or" as word, left, right):
            return f"(({_condition(left)}) {word} ({_condition(right)}))"
        case ("amount", limit):
            return f"args.amount <= {limit}"
        case ("spent", limit):
            return f"spent() <= {limit}"
        case ("calls", tool, limit):
            return f"calls(:{tool}) <= {limit}"
        case ("total", tool, limit):
            return f"total(:{tool}, :amount) <= {limit}"
        case ("scaled", limit):
            return f"max(args.amount, 0) * 3 / 2 - 10 <= {limit}"
        case ("selected", tool, Selection(sums, keyed, hours, across), limit):
            options = ", where: it.args.amount == args.amount" * keyed + f", within: hours({hours})"
            options += ", across: :threads" * across
            return f"total(:{tool}, :amount{options}) <= {limit}" if sums else f"calls(:{tool}{options}) <= {limit}"
    raise ValueError(condition)
