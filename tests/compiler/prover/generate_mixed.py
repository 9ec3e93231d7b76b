"""Seeded programs that have hidden facts, fair steps and a budget at once, most of them close to being winnable."""

import random


def mixed_text(seed):
    return _MixedWriter(seed).text()


class _MixedWriter:
    """A chain of stages, each of which is plain, flaky, or needs a hidden fact to be known."""

    def __init__(self, seed):
        self.random = random.Random(f"mixed {seed}")
        self.stages = [f"s{index}" for index in range(self.random.randint(1, 3))]
        self.hidden = ["u", "v"][: self.random.choice([1, 1, 2])]

    def chance(self, probability):
        return self.random.random() < probability

    def text(self):
        lines = [f"fact :{fact}" for fact in (*self.stages, "mess")]
        for fact in self.hidden:
            lines.append(f"fact :{fact}, initially: {self.random.choice(['false', ':unknown'])}, known_to: []")
        lines += ["agent :crew do", *(f"  capability :{step}{self.limits()}" for step in self.steps()), "end"]
        lines += ["environment :world do", *(f"  capability :{move}" for move in self.moves()), "end"]
        lines += ["coalition :team, agents: [:crew] do", *(f"  {clause}" for clause in self.clauses()), "end"]
        return "\n".join(lines) + "\n"

    def limits(self):
        times = f", times: {self.random.randint(1, 2)}" if self.chance(0.12) else ""
        return f"{times}, cost: {self.random.choice([0, 0, 0.5, 1, 2])}"

    def steps(self):
        for index, stage in enumerate(self.stages):
            ready, fact = f"{self.stages[index - 1]}()" if index else f"not {stage}()", self.random.choice(self.hidden)
            also = self.random.choice(["", "", "", f", clears: [:{fact}]", f", may_set: [:{fact}]"])
            match self.random.randrange(4):
                case 0:
                    yield f"make_{stage}, requires: {ready}, sets: [:{stage}]{also}"
                case 1:
                    yield f"when_{stage}, requires: {ready} and {fact}(), sets: [:{stage}]{also}"
                    yield f"unless_{stage}, requires: {ready} and not {fact}(), sets: [:{stage}]"
                case 2:
                    yield f"safe_{stage}, requires: {ready} and not {fact}(), may_set: [:{stage}], fair: true"
                case 3:
                    spoils = self.random.choice(["", "", f", sets: [:{fact}]"])
                    outcomes = self.random.choice([f":{stage}", f":{stage}, :mess"])
                    yield f"try_{stage}, requires: {ready}, may_set: [{outcomes}]{spoils}, fair: true"
        for fact in self.hidden:
            if self.chance(0.7):
                also = self.random.choice(["", "", ", sets: [:mess]", f", may_set: [:{self.hidden[0]}]"])
                yield f"probe_{fact}, reveals: [:{fact}]{also}"
            if self.chance(0.7):
                yield f"fix_{fact}, clears: [:{fact}]" + (f", requires: {fact}()" if self.chance(0.5) else "")
        if self.chance(0.5):
            yield "tidy, may_clear: [:mess], fair: true"

    def moves(self):
        fact, first = self.random.choice(self.hidden), self.stages[0]
        effect = self.random.choice(["sets", "may_set", "clears"])
        moves = [
            f"undo, requires: {first}() and not {self.stages[-1]}(), clears: [:{first}]",
            f"slip, {effect}: [:{fact}]"
            + self.random.choice(["", f", requires: {first}()", f", requires: not {first}()"]),
            f"alarm, requires: {fact}(), sets: [:mess]" + self.random.choice(["", f", clears: [:{fact}]"]),
            f"crash, may_set: [:{fact}], may_clear: [:mess]",
        ]
        for move in moves:
            if self.chance(0.3):
                yield move + (f", times: {self.random.randint(1, 2)}" if self.chance(0.8) else "")

    def clauses(self):
        fact, last = f"{self.random.choice(self.hidden)}()", f"{self.stages[-1]}()"
        yield f"ensure {last}" + self.random.choice(["", "", " and not mess()", f" and not {fact}"])
        formulas = [f"never({last} and {fact})", f"eventually(not {fact})", f"always(implies(mess(), never({last})))"]
        if self.chance(0.3):
            yield f"shield {self.random.choice(formulas)}"
        if self.chance(0.3):
            yield f"floor entrench({self.random.choice(formulas)})"
        if self.chance(0.55):
            cost, calls = f"cost: {self.random.choice([0, 1, 2, 2.5, 4, 7])}", f"calls: {self.random.randint(1, 6)}"
            yield f"budget {self.random.choice([cost, cost, cost, calls, f'{cost}, {calls}'])}"
