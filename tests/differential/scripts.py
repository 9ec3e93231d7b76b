"""Scripts: the runs to make on one or two threads, and how each tool will misbehave in them."""

from dataclasses import dataclass, replace
from itertools import accumulate
from operator import itemgetter

from tests.differential.programs import EFFECTS, FACTS, TOOLS, declared
from tests.differential.reference import Call, breaking_call

AMOUNTS = (5, 90, 90, 101, 900, -400, -400)
CANDIDATES = 30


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
    # Which of the script's threads it is on, and how many hours after the script began.
    thread: int = 0
    hour: int = 0


@dataclass(frozen=True)
class Script:
    facts: dict
    runs: tuple


def script(random, program, favoured=(), length=None):
    names = [*program.agents, *program.coalitions, *favoured, *favoured]
    runs = [_run(random, program, random.choice(names)) for _ in range(length or random.randint(1, 4))]
    # No two runs are a whole window apart, since the store's clock moves by itself too.
    hours = accumulate(random.choice([0, 0, 0, 3]) for _ in runs)
    runs = [replace(run, thread=int(random.random() < 0.2), hour=hour) for run, hour in zip(runs, hours, strict=True)]
    return Script({name: random.random() < 0.5 for name in FACTS if random.random() < 0.6}, tuple(runs))


def _run(random, program, name):
    agent = program.agents.get(name)
    event = tool = None
    if agent and agent.behaviors:
        event = random.choice([behavior.event for behavior in agent.behaviors.values()])
    elif agent:
        tool = random.choice([*TOOLS, *agent.capabilities])
    reports = {fact: random.random() < 0.5 for fact in FACTS if random.random() < 0.6}
    failing = random.choice(TOOLS) if random.random() < 0.2 else None
    return Run(name, tool, event, random.choice(AMOUNTS), reports, failing)


def call(program, number, run, agent, tool):
    capability = declared(program, agent).get(tool)
    open_facts = (*capability.may_set, *capability.may_clear) if capability else ()
    reports = None if tool == run.failing else {name: run.reports[name] for name in open_facts if name in run.reports}
    return Call(number, agent, program.agents[agent].path, run.event, tool, run.amount, reports, run.thread, run.hour)


def _attempts(program, runs):
    """The calls that would be made if no rule stopped any."""
    for number, run in enumerate(runs):
        if run.name in program.coalitions:
            steps = program.coalitions[run.name].steps
        else:
            behaviors = [each for each in program.agents[run.name].behaviors.values() if each.event == run.event]
            steps = [(run.name, step) for step in (behaviors[0].steps if behaviors else [run.tool])]
        yield from (call(program, number, run, agent, tool) for agent, tool in steps if isinstance(tool, str))


def against_floors(random, program, floors, favoured, earlier=()):
    """Up to two scripts that would break a floor if every call ran. Finding these is cheap, and running one is not.

    One ends with an agent that was just edited. The other breaks its floor late, after tools have misbehaved.
    """
    found = []
    for _ in range(CANDIDATES if floors else 0):
        floor = random.choice(floors)
        candidate = script(random, program, favoured) if random.random() < 0.3 else aimed_at(random, program, floor)
        calls = list(_attempts(program, candidate.runs))
        if breaking := breaking_call(floor, candidate.facts, calls, earlier):
            before = calls[: calls.index(breaking)]
            # The floor let an earlier call through, so something has changed since that a gate could miss.
            turned = any(map(floor.binds, before))
            odd = any(call.amount < 0 or not call.reports for call in before)
            found.append(((turned, odd, len(before)), Script(candidate.facts, candidate.runs[: breaking.run + 1])))
    edited = [each for _, each in found if each.runs[-1].name in favoured]
    return [*(edited or [each for _, each in found])[:1], *([max(found, key=itemgetter(0))[1]] if found else [])]


def aimed_at(random, program, floor):
    """A script of only those runs that call what the floor covers, counts or reads a fact of."""
    words = {*floor.clause.on, *_words(floor.clause.condition)}

    def matters(call):
        capability = declared(program, call.agent).get(call.tool)
        changed = [fact for effect in EFFECTS for fact in getattr(capability, effect)] if capability else []
        return floor.binds(call) or words.intersection([call.tool, *changed])

    drawn = script(random, program, length=14)
    runs = [run for run in drawn.runs if any(map(matters, _attempts(program, [run])))]
    return Script(drawn.facts, tuple(runs[:5]))


def _words(condition):
    for part in condition[1:]:
        yield from _words(part) if isinstance(part, tuple) else [part]
