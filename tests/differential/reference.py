"""The two definitions that cc2 is held to, read off the calls that really ran. Nothing here imports cc2.

Both err towards silence: they report a fault only when every fair reading of the calls shows one.
"""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import product

from tests.differential.programs import EFFECTS, FACTS, Capability, Clause, Program, declared, levels, within


@dataclass(frozen=True)
class Call:
    """`reports` is what the tool said of facts, and None when it raised."""

    run: int
    agent: str
    path: str
    event: str | None
    tool: str
    amount: float
    reports: dict | None
    thread: int = 0
    hour: int = 0


@dataclass
class Floor:
    """A floor with the program that entrenched it, and the agents, paths and event that it binds."""

    clause: Clause
    program: Program
    names: frozenset = frozenset()
    path: str | None = None
    below: bool = False
    event: str | None = None
    inherited: frozenset = frozenset()
    of_coalition: bool = False

    def binds(self, call):
        if self.clause.on and call.tool not in self.clause.on:
            return False
        if self.event and call.event != self.event:
            return False
        if call.agent in self.names or call.path == self.path:
            return True
        return bool(self.path) and within(call.path, self.path) and (self.below or call.tool in self.inherited)

    def counts(self, call, earlier):
        """Whether `across:` surely takes in an earlier call when it judges this one."""
        if self.below and all(within(each.path, self.path) for each in (call, earlier)):
            return True
        return self.binds(replace(earlier, tool=call.tool, event=call.event)) and (
            earlier.agent == call.agent or earlier.path == call.path
        )

    def declarations(self, call):
        """What the old program could have meant by this call."""
        agents = self.program.agents
        same = [name for name, agent in agents.items() if name == call.agent or agent.path == call.path]
        peers = [name for name, agent in agents.items() if self.binds(replace(call, agent=name, path=agent.path))]
        if same:
            return [each for name in same for each in _meanings(self.program, name, call.tool)]
        # A new agent's tool does what it did for those whom the floor bound.
        found = [each[call.tool] for name in peers if call.tool in (each := declared(self.program, name))]
        return found if found and self.binds(call) else [*found, Capability()]


def _meanings(program, name, tool):
    """An agent that declares a tool again, below another, may mean either declaration or both."""
    found = [level.capabilities[tool] for level in levels(program, name) if tool in level.capabilities]
    both = {effect: tuple(fact for each in found for fact in getattr(each, effect)) for effect in EFFECTS}
    return (
        found if len(found) == 1 else [*found, Capability(**both, cost=max((each.cost for each in found), default=0))]
    )


def floors_of(program):
    def floors(holder, **reach):
        return [Floor(clause, program, **reach) for clause in holder.clauses if clause.kind == "floor"]

    found = []
    for path, scope in program.scopes.items():
        under = frozenset(name for name, agent in program.agents.items() if within(agent.path, path))
        found += floors(scope, names=under, path=path, below=True)
    for name, agent in program.agents.items():
        found += floors(agent, names=frozenset([name]), path=agent.path, inherited=frozenset(agent.capabilities))
        for behavior in agent.behaviors.values():
            found += floors(behavior, names=frozenset([name]), event=behavior.event)
    for team in program.coalitions.values():
        found += floors(team, names=frozenset(team.members), of_coalition=True)
    return found


@dataclass
class Reading:
    """One way to read a thread so far. A fact that is None could be either."""

    facts: dict
    spent: int = 0
    calls: list = field(default_factory=list)
    elsewhere: list = field(default_factory=list)


def breaking_call(floor, starting_facts, calls, earlier=()):
    """The first call that the floor forbids, when the calls are read under the floor's own program.

    `earlier` calls were made on other threads, before any of these.
    """
    found = (_breaking_on(thread, floor, starting_facts, calls, earlier) for thread in {call.thread for call in calls})
    return min(filter(None, found), key=calls.index, default=None)


def _breaking_on(thread, floor, starting_facts, calls, earlier):
    start = {name: starting_facts.get(name) if value is None else value for name, value in floor.program.facts.items()}
    readings, elsewhere = [Reading(start)], list(earlier)
    for call in calls:
        if call.thread != thread:
            elsewhere.append(call)
            continue
        counted = [each for each in elsewhere if floor.counts(call, each)]
        options = [(reading, capability) for reading in readings for capability in floor.declarations(call)]
        if floor.binds(call) and all(_forbids(floor, *option, call, counted) for option in options):
            return call
        readings = []
        for option in options:
            if (after := _after(*option, call)) not in readings:
                readings.append(after)
    return None


def _forbids(floor, before, capability, call, elsewhere):
    charged = Reading(before.facts, before.spent + capability.cost, [*before.calls, call], elsewhere)
    declared_outcome = before.facts | dict.fromkeys(capability.sets, True) | dict.fromkeys(capability.clears, False)
    actual = _after(before, capability, call).facts if call.reports is not None else declared_outcome
    if floor.of_coalition and not _certain(floor.clause.condition, before.facts, charged):
        # A member that could not have broken the floor may leave, and is then free of what others do.
        return False
    return not _certain(floor.clause.condition, actual, charged)


def _after(before, capability, call):
    facts = dict(before.facts)
    for name, was in before.facts.items():
        up, down = name in (*capability.sets, *capability.may_set), name in (*capability.clears, *capability.may_clear)
        possible = {was, *([True] if up else []), *([False] if down else [])}
        doubt = was if len(possible) == 1 else None
        if call.reports is None:
            facts[name] = doubt
        elif name in (*capability.sets, *capability.clears):
            facts[name] = up
        elif name not in call.reports:
            facts[name] = None if up and down else was
        elif up if call.reports[name] else down:
            facts[name] = call.reports[name]
    return Reading(facts, before.spent + capability.cost, [*before.calls, call])


def _certain(condition, facts, reading):
    values = [(True, False) if facts[name] is None else (facts[name],) for name in FACTS]
    return all(holds(condition, dict(zip(FACTS, each, strict=True)), reading) for each in product(*values))


def holds(condition, facts, reading):
    """The call that is being judged is the last of `reading.calls`."""
    kind, *parts = condition
    if kind in ("not", "and", "or", "implies"):
        first, *rest = (holds(part, facts, reading) for part in parts)
        return {
            "not": not first,
            "and": first and all(rest),
            "or": first or any(rest),
            "implies": not first or all(rest),
        }[kind]
    if kind == "fact":
        return facts[parts[0]]
    judged, calls = reading.calls[-1], reading.calls
    if kind == "selected":
        selection, kind = parts[1], "total" if parts[1].sums else "calls"
        calls = [
            call
            for call in (*calls, *(reading.elsewhere if selection.across else ()))
            if judged.hour - call.hour <= selection.hours and (call.amount == judged.amount or not selection.keyed)
        ]
    amounts = [call.amount for call in calls if call.tool == parts[0]]
    measures = {
        "scaled": Fraction(3, 2) * max(judged.amount, 0) - 10,
        "amount": judged.amount,
        "spent": reading.spent,
        "calls": len(amounts),
        # Money that comes back makes no room under a limit.
        "total": sum(amount for amount in amounts if amount > 0),
    }
    return measures[kind] <= parts[-1]


def first_difference(old, new):
    """How the runs of one script first part: "looser", "stricter" or None. After that their histories differ."""
    for run in sorted({call.run for call in (*old, *new)}):
        before, after = ([(c.agent, c.tool, c.amount) for c in calls if c.run == run] for calls in (old, new))
        if before != after:
            return "stricter" if before[: len(after)] == after else "looser"
    return None
