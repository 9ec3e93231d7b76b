"""One store's history: a program, and then edit after edit, each held to the definitions in `reference`."""

from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

from cc2 import CompileError, PublishRefused
from tests.differential import edits, generate, programs, reference, scripts
from tests.differential.driver import Driver

PAIRS_IN_A_HISTORY = 10


@dataclass
class Results:
    """`faults` pairs the kind of each with its whole story."""

    counts: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


async def history(seed, folder):
    driver, results = Driver(folder), Results()
    with driver.clock():
        async with driver.harness:
            story = History(seed, driver, results)
            await story.begin()
            while results.counts["pairs"] < PAIRS_IN_A_HISTORY and not results.faults:
                await story.try_an_edit()
    return results


class History:
    def __init__(self, seed, driver, results):
        self.seed, self.random, self.driver, self.results = seed, Random(seed), driver, results
        self.floors = []

    async def begin(self):
        while self.driver.program is None:
            try:
                await self.driver.publish(generate.program(self.random))
            except (CompileError, PublishRefused):
                continue
        await self.hold_to_floors(self.driver.program, (), [])

    async def try_an_edit(self):
        old, counts = self.driver.program, self.results.counts
        new, made = edits.edited(self.random, old)
        try:
            refusals, relations = await self.driver.preview(new)
        except CompileError:
            return
        counts["pairs"] += 1
        self.check_that_harmless_edits_pass(old, new, made, refusals, relations)
        if refusals:
            counts["refused for a floor" if _for_floors(refusals) else "refused otherwise"] += 1
            return
        claim = next((each for each in ("looser", "both", "undecided", "stricter") if each in relations), "equivalent")
        counts[f"published as {claim}"] += 1
        touched = [name for name, each in _actors(new).items() if _actors(old).get(name) != each]
        tried = [scripts.script(self.random, new, touched) for _ in range(2 * (claim in ("equivalent", "stricter")))]
        before = [await self.play(script) for script in tried]
        spent = await self.use_up_a_limit(old)
        await self.driver.publish(new)
        await self.hold_to_floors(old, touched, made, spent)
        for script, calls in zip(tried, before, strict=True):
            after = await self.play(script)
            if (found := reference.first_difference(calls, after)) not in (None, claim):
                self.fault(f"said {claim}, and was {found}", old, new, made, script, calls, after)

    def check_that_harmless_edits_pass(self, old, new, made, refusals, relations):
        if made[0] in edits.STRUCTURAL:
            return
        self.results.counts["rewordings and tightenings"] += 1
        # A tightening may well leave a coalition unable to reach its goal.
        if _for_floors(refusals) or (refusals and made[0] in edits.REWORDINGS):
            self.fault("a harmless edit was refused", old, new, made, refusals)
        if relations - ({"equivalent"} if made[0] in edits.REWORDINGS else {"equivalent", "stricter", "undecided"}):
            self.fault("a harmless edit was misread", old, new, made, relations)

    async def use_up_a_limit(self, live):
        """Makes calls that a floor counts across threads, and that it must go on counting after the next publish."""
        if not (floors := [floor for floor in self.floors if "across=True" in repr(floor.clause)]):
            return []
        script = scripts.aimed_at(self.random, live, self.random.choice(floors))
        return await self.play(replace(script, runs=tuple(replace(run, hour=0) for run in script.runs)))

    async def hold_to_floors(self, old, touched, made, earlier=()):
        live = self.driver.program
        known = [(floor.clause, floor.names, floor.path, floor.event) for floor in self.floors]
        self.floors += [f for f in reference.floors_of(live) if (f.clause, f.names, f.path, f.event) not in known]
        for script in scripts.against_floors(self.random, live, self.floors, touched, earlier):
            calls = await self.play(script, at_once=bool(earlier))
            for floor in self.floors:
                if call := reference.breaking_call(floor, script.facts, calls, earlier):
                    self.fault("a floor was broken", floor.program, live, made, floor.clause, script, calls, call)
                    return
            earlier = ()

    async def play(self, script, at_once=False):
        if not at_once:
            self.driver.wait_out_every_window()
        calls = await self.driver.play(script)
        self.results.counts.update({"runs": len(script.runs), "calls that ran": len(calls)})
        return calls

    def fault(self, kind, old, new, made, *details):
        lines = [f"seed {self.seed}: {kind}, after {[edit.__name__ for edit in made]}", *map(repr, details)]
        lines += ["--- old", programs.text(old), "--- new", programs.text(new)]
        self.results.faults.append((kind, "\n".join(lines)))


def _actors(program):
    return program.agents | program.coalitions


def _for_floors(refusals):
    return bool(refusals & {"floor_weakened", "floor_undecided", "floor_model_changed"})
