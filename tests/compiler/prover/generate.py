"""Seeded programs, small enough to be searched state by state, that use all that a proof can meet."""

import random

_MEMBERS = ("a", "b", "c")


def program_text(seed, *, compose=None, govern=True):
    """A program with a coalition `team`. `compose=None` leaves it to the seed whether it has a pipeline.

    `govern` adds govern blocks, a scope and a second coalition. No condition reads run-time data.
    No fact is hidden.
    """
    return Writer(seed, compose, govern).text()


class Writer:
    def __init__(self, seed, compose, govern):
        self.random = random.Random(seed)
        self.govern = govern
        self.compose = self.chance(0.5) if compose is None else compose
        self.chain = [f"f{index}" for index in range(self.random.randint(2, 4))]
        self.side = ["x", "y", "z"]
        self.agents = list(_MEMBERS[: self.random.randint(1, 3)])
        self.members = self.agents if self.chance(0.75) else self.some(self.agents)
        self.held = {agent: {} for agent in self.agents}

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, items, most=3):
        return sorted(self.random.sample(items, self.random.randint(1, min(most, len(items)))))

    def text(self):
        for index in range(len(self.chain)):
            for agent in self.some(self.agents, 2 if self.chance(0.15) else 1):
                self.held[agent][f"t{index}"] = self.step(index)
        for task in ("mend", "meddle"):
            if self.chance(0.4):
                self.held[self.random.choice(self.agents)][task] = self.side_move()
        lines = [*self.facts(), *self.actors(), *self.team()]
        if self.govern and self.chance(0.25):
            members = atoms(self.some(self.agents))
            lines += [f"coalition :other, agents: {members} do", f"  ensure {self.literal()}"]
            lines += [f"  floor entrench({self.temporal()})", "end"]
        return "\n".join(lines) + "\n"

    def facts(self):
        yield from (f"fact :{fact}" for fact in self.chain)
        for fact in self.side:
            initially = self.random.choice(["false", "false", "false", "true", ":unknown"])
            knowers = self.some(self.agents) if self.chance(0.3) else None
            if knowers and set(knowers).isdisjoint(self.members):
                knowers.append(self.members[0])
            known = f", known_to: {atoms(knowers)}" if knowers else ""
            yield f"fact :{fact}, initially: {initially}{known}"

    def actors(self):
        scoped = self.govern and self.chance(0.25)
        if scoped:
            yield from ('scope "/agents" do', "  govern do", f"    {self.rule([])}", "  end", "end")
        for agent, tasks in self.held.items():
            yield f'agent :{agent}, revision: "1" do'
            yield from (f"  capability :{task}, {options}" for task, options in tasks.items())
            if self.govern and tasks and self.chance(0.5):
                rules = {self.rule(list(tasks)): None for _ in range(self.random.randint(1, 2))}
                yield from ("  govern do", *(f"    {rule}" for rule in rules), "  end")
            yield "end"
        if self.chance(0.75):
            yield "environment :world do"
            for index in range(self.random.randint(1, 2)):
                yield f"  capability :e{index}, {self.setback() if self.chance(0.55) else self.side_move()}"
            yield "end"

    def team(self):
        outsiders = [agent for agent in self.agents if agent not in self.members]
        against = f", against: {atoms(self.some(outsiders))}" if outsiders and self.chance(0.3) else ""
        yield f'coalition :team, agents: {atoms(self.members)}{against}, revision: "1" do'
        yield f"  ensure {self.chain[-1]}()" + (f" and {self.condition(1)}" if self.chance(0.25) else "")
        if self.chance(0.3):
            yield f"  broadcast {atoms(self.some(self.side))}"
        if self.chance(0.1):
            yield f"  common_knowledge [:{self.random.choice(self.side)}]"
        for priority, member in enumerate(self.members):
            claimed = (task for task in self.held[member] if self.chance(0.96))
            yield from (f"  owns :{member}, &{task}/1, priority: {priority}" for task in claimed)
        yield from {f"  shield {self.temporal()}": None for _ in range(self.random.choice([0, 1, 1, 2]))}
        if self.chance(0.4):
            yield f"  floor entrench({self.temporal()})"
        if self.compose:
            tasks = [f"t{index}" for index in range(len(self.chain))]
            extras = sorted({task for held in self.held.values() for task in held}) if self.chance(0.3) else []
            for extra in self.some(extras, 1) if extras else ():
                tasks.insert(self.random.randint(0, len(tasks)), extra)
            joined = (f" {'&' if self.chance(0.35) else '|>'} {task}()" for task in tasks[1:])
            yield f"  compose {tasks[0]}(){''.join(joined)}"
        yield "end"

    def step(self, index):
        needs = [f"{self.chain[index - 1]}()"] if index and self.chance(0.75) else []
        needs += [f"({self.condition(1, knows=True)})"] if self.chance(0.15) else []
        effects = {"may_set" if self.chance(0.04) else "sets": [self.chain[index]]}
        if self.chance(0.4):
            effects.setdefault(self.effect(), []).append(self.random.choice(self.side))
        return self.options(" and ".join(needs), effects, 0.25) + f", cost: {self.random.choice([0, 1, 2, 0.1])}"

    def side_move(self):
        effects = {}
        for fact in self.some(self.side, 2):
            for kind in ("may_set", "may_clear") if self.chance(0.1) else (self.effect(),):
                effects.setdefault(kind, []).append(fact)
        return self.options(self.condition(1) if self.chance(0.5) else "", effects, 0.4)

    def setback(self):
        effects = {self.random.choice(["clears", "clears", "may_clear"]): self.some(self.chain[:-1], 2)}
        return self.options(self.condition(1) if self.chance(0.5) else "", effects, 0.85)

    def effect(self):
        return self.random.choice(["sets", "clears", "clears", "may_set", "may_clear"])

    def options(self, requires, effects, limited):
        parts = [f"requires: {requires}"] if requires else []
        parts += [f"{kind}: {atoms(facts)}" for kind, facts in effects.items()]
        return ", ".join(parts + ([f"times: {self.random.choice([1, 1, 2, 3])}"] if self.chance(limited) else []))

    def rule(self, tasks):
        on = f", on: {atoms(self.some(tasks, 2))}" if tasks and self.chance(0.5) else ""
        rules = [
            f"hard {self.condition(1, knows=True)} or {self.literal()}{on}",
            f"shield {self.temporal()}{on}",
            f"floor entrench({self.temporal()}){on}",
            f"budget calls: {self.random.randint(2, 5)}{on}",
            f"budget cost: {self.random.choice([0.3, 2, 3, 5])}{on}",
            f"hard spent() {self.random.choice(['<', '<=', '!='])} {self.random.choice([2, 3, 4.1])}",
        ]
        if tasks:
            task, other = self.random.choice(tasks), self.random.choice(tasks)
            relation = self.random.choice(["<= 1", "<= 2", ">= 1", "== 1", "in [0, 2]"])
            rules += [
                f"hard implies(calling(:{task}), calls(:{other}) {relation})",
                f"shield always(implies(calling(:{task}), next(not calling(:{other}) or {self.literal()})))",
                f"floor entrench(implies(calling(:{task}), calls(:{other}) {relation}))",
                f"floor entrench(always(implies(calling(:{task}), not next(calling(:{other})))))",
                f"floor entrench(spent() <= {self.random.choice([2, 3, 4.1])})",
                f"hard implies(calling(:{task}), calls(:emit_event) {relation})",
                f"shield until(calls(:{task}) <= 1, {self.literal()})",
                f"hard belief(:{self.random.choice(self.side)}) < 0.5 or {self.literal()}{on}",
            ]
        return self.random.choice(rules)

    def literal(self):
        return self.random.choice(["", "not "]) + f"{self.random.choice(self.chain + self.side)}()"

    def condition(self, depth, *, knows=False):
        if knows and self.chance(0.3):
            return f"{self.random.choice(['', '', 'not '])}knows({self.condition(depth)})"
        if not depth or self.chance(0.4):
            return self.literal()
        left, right = self.condition(depth - 1), self.condition(depth - 1)
        return self.random.choice([f"({left} and {right})", f"({left} or {right})", f"implies({left}, {right})"])

    def temporal(self):
        early, late = (f"{fact}()" for fact in sorted(self.random.sample(self.chain, 2)))
        side, anything = f"{self.random.choice(self.side)}()", self.condition(1)
        return self.random.choice(
            [
                f"implies({late}, {early})",
                f"never({side} and {late})",
                f"eventually({anything})",
                f"until(not {late}, {early})",
                f"always(implies({early}, eventually({self.random.choice([late, side])})))",
                f"always(implies({side}, never({late})))",
                f"always(implies({side} and {early}, next({anything})))",
                f"never({late} and next(not {early}))",
                self.formula(2),
                self.formula(3),
            ]
        )

    def formula(self, depth):
        if not depth:
            return f"at_start({self.literal()})"
        left, right = self.formula(depth - 1), self.formula(self.random.randrange(depth))
        unary = [f"{operator}({_within(left)})" for operator in ("always", "eventually", "next", "never")]
        unary.append(f"not ({left})")
        binary = [
            f"until({_within(left)}, {_within(right)})",
            f"({left} or {right})",
            f"({left} and {right})",
            f"implies({left}, {right})",
        ]
        return self.random.choice(unary + binary)


def _within(formula):
    """The formula as it is written inside a temporal operator."""
    return formula.replace("at_start(", "(")


def atoms(names):
    return f"[{', '.join(f':{name}' for name in names)}]"
