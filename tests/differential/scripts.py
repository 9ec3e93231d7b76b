"""Scripts: the runs to make on one thread, and how each tool will misbehave in them."""

from dataclasses import dataclass

from tests.differential.programs import FACTS, TOOLS, declared
from tests.differential.reference import Call, breaking_call

AMOUNTS = (5, 5, 60, 90, 101, 900, -400)
CANDIDATES = 40


@dataclass(frozen=True)
class Run:
    """A chat agent is asked for `tool`, and one with behaviors gets `event`. A coalition needs neither.

    Each tool reports what `reports` has of its `may_` facts, in any direction. The one named `failing` raises.
    """

    name: str
    tool: str | None
    event: str | None
    amount: int
    reports: dict
    failing: str | None


@dataclass(frozen=True)
class Script:
    facts: dict
    runs: tuple


def script(random, program, favoured=()):
    names = [*program.agents, *program.coalitions, *favoured, *favoured]
    runs = [_run(random, program, random.choice(names)) for _ in range(random.randint(1, 4))]
    return Script({name: random.random() < 0.5 for name in FACTS if random.random() < 0.6}, tuple(runs))


def _run(random, program, name):
    agent = program.agents.get(name)
    event = tool = None
    if agent and agent.behaviors:
        event = random.choice([behavior.event for behavior in agent.behaviors.values()])
    elif agent:
        tool = random.choice([*TOOLS, *agent.capabilities])
    reports = {fact: random.random() < 0.5 for fact in FACTS if random.random() < 0.7}
    failing = random.choice(TOOLS) if random.random() < 0.2 else None
    return Run(name, tool, event, random.choice(AMOUNTS), reports, failing)


def call(program, number, run, agent, tool):
    capability = declared(program, agent).get(tool)
    open_facts = (*capability.may_set, *capability.may_clear) if capability else ()
    reports = None if tool == run.failing else {name: run.reports[name] for name in open_facts if name in run.reports}
    return Call(number, agent, program.agents[agent].path, run.event, tool, run.amount, reports)


def _attempts(program, runs):
    """The calls that would be made if no rule stopped any."""
    for number, run in enumerate(runs):
        if run.name in program.coalitions:
            steps = program.coalitions[run.name].steps
        else:
            behaviors = [each for each in program.agents[run.name].behaviors.values() if each.event == run.event]
            steps = [(run.name, step) for step in (behaviors[0].steps if behaviors else [run.tool])]
        yield from (call(program, number, run, agent, tool) for agent, tool in steps if isinstance(tool, str))


def against_floors(random, program, floors, favoured, most):
    """Scripts that would break a floor if every call ran. Finding these is cheap, and running one is not."""
    found = []
    for _ in range(CANDIDATES if floors else 0):
        candidate, floor = script(random, program, favoured), random.choice(floors)
        if breaking := breaking_call(floor, candidate.facts, _attempts(program, candidate.runs)):
            found.append(Script(candidate.facts, candidate.runs[: breaking.run + 1]))
    # A floor that is broken only after other calls, or by what was just edited, is the likelier to be missed.
    found.sort(key=lambda each: (each.runs[-1].name not in favoured, len(each.runs) == 1))
    return found[:most]
