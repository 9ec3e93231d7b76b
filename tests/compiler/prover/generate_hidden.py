"""Seeded programs with hidden facts: probes, repairs, steps that need a fact either way, and moves that tell of one."""

from tests.compiler.prover.generate import Writer, atoms


def hidden_program_text(seed, *, compose=None):
    return _HiddenWriter(seed, compose, govern=seed % 3 > 0).text()


class _HiddenWriter(Writer):
    def __init__(self, seed, compose, govern):
        super().__init__(seed, compose, govern)
        self.chain = self.chain[:3]
        self.hidden = self.side[: self.random.choice([1, 2, 2, 3])]
        for fact in self.hidden:
            if self.chance(0.6):
                options = [f"reveals: {atoms(sorted({fact, self.random.choice([fact, fact, *self.side])}))}"]
                options += [f"requires: {self.literal()}"] if self.chance(0.15) else []
                options += [f"{self.effect()}: [:{self.random.choice(self.side)}]"] if self.chance(0.2) else []
                options += [f"times: {self.random.randint(1, 2)}"] if self.chance(0.2) else []
                self.held[self.random.choice(self.agents)][f"probe_{fact}"] = ", ".join(options)
            if self.chance(0.5):
                requires = f"{fact}()" if self.chance(0.6) else ""
                self.held[self.random.choice(self.agents)][f"fix_{fact}"] = self.options(
                    requires, {"clears": [fact]}, 0.3
                )

    def facts(self):
        yield from (f"fact :{fact}" for fact in self.chain)
        outsiders = [agent for agent in self.agents if agent not in self.members]
        for fact in self.side:
            initially = self.random.choice(["false", "true", ":unknown", ":unknown"])
            if fact in self.hidden:
                known = f", known_to: {atoms(self.some(outsiders) if outsiders and self.chance(0.7) else [])}"
            else:
                known = f", known_to: {atoms(self.some(self.members))}" if self.chance(0.4) else ""
            yield f"fact :{fact}, initially: {initially}{known}"

    def step(self, index):
        options = super().step(index)
        if "requires" not in options and self.chance(0.5):
            fact = self.random.choice(self.hidden)
            if self.chance(0.5):
                self.held[self.random.choice(self.members)][f"else{index}"] = f"requires: {fact}(), {options}"
            return f"requires: not {fact}(), {options}"
        return options

    def setback(self):
        """Mostly a silent move, or a seen one that tells of a hidden fact."""
        fact = self.random.choice(self.hidden)
        if self.chance(0.55):
            requires = f"{self.random.choice(['', 'not '])}{self.chain[0]}()" if self.chance(0.6) else ""
            return self.options(requires, {self.random.choice(["sets", "sets", "may_set", "clears"]): [fact]}, 0.5)
        if self.chance(0.6):
            told = self.random.choice([*self.chain[:-1], self.side[-1]])
            requires = self.random.choice([f"{fact}()", f"{fact}() or {told}()", f"{fact}() or {self.hidden[0]}()"])
            return self.options(requires, {self.effect(): [told]}, 0.7)
        return super().setback()

    def temporal(self):
        fact, last = f"{self.random.choice(self.hidden)}()", f"{self.chain[-1]}()"
        if self.chance(0.4):
            return self.random.choice(
                [f"never({fact} and {last})", f"eventually(not {fact})", f"until(not {fact}, {last})"]
            )
        return super().temporal()

    def team(self):
        for line in super().team():
            if line.startswith("  ensure") and self.chance(0.25):
                yield f"{line} and not {self.random.choice(self.hidden)}()"
            elif line.startswith("  compose") and self.chance(0.5):
                probes = sorted({task for tasks in self.held.values() for task in tasks if task.startswith("probe")})
                yield line.replace("compose", f"compose {probes[0]}() |>") if probes else line.split(" |> ")[0]
            # A broadcast of a hidden fact is refused, so most are left out.
            elif not line.startswith(("  broadcast", "  common")) or self.chance(0.4):
                yield line
