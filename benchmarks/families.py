"""Large coalitions of several structures, so that the prover's ordering is not fitted to any one of them."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field


@dataclass
class Draft:
    """A program with one coalition, `team`, whose members own all that they hold. `rules` govern every agent."""

    facts: list[str] = field(default_factory=list)
    members: dict[str, dict[str, str]] = field(default_factory=dict)
    outsiders: dict[str, dict[str, str]] = field(default_factory=dict)
    world: dict[str, str] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)
    goals: list[str] = field(default_factory=list)
    clauses: list[str] = field(default_factory=list)

    def text(self, seed: int = 0) -> str:
        """The seed shuffles the declarations."""
        chance = random.Random(seed)

        def shuffled(lines: Iterable[str]) -> list[str]:
            return sorted(lines, key=lambda _: chance.random())

        def block(head: str, tasks: Mapping[str, str]) -> list[str]:
            return [f"{head} do", *shuffled(f"  capability :{task}, {how}" for task, how in tasks.items()), "end"]

        lines = shuffled(f"fact :{fact}" for fact in self.facts)
        for agent, tasks in (self.members | self.outsiders).items():
            lines += block(f"agent :{agent}", tasks)
        lines += ['scope "/agents" do', "govern do", *self.rules, "end", "end"] if self.rules else []
        lines += block("environment :world", self.world)
        lines.append(f"coalition :team, agents: [{', '.join(f':{member}' for member in self.members)}] do")
        lines.append(f"  ensure {' and '.join(shuffled(self.goals))}")
        claims = [f"owns :{member}, &{task}/1" for member, tasks in self.members.items() for task in tasks]
        return "\n".join([*lines, *(f"  {clause}" for clause in shuffled(claims + self.clauses)), "end", ""])


def long_pipeline(size: int, *, leaky: bool = False) -> Draft:
    """Steps in a row, each of which the world can undo once. The last of a leaky one may break a shield."""
    draft = Draft(
        facts=["leaked"], members={"crew": {}}, goals=[f"done{size - 1}()"], clauses=["shield never(leaked())"]
    )
    for index in range(size):
        needs = f"requires: done{index - 1}(), " if index else ""
        leak = ", may_set: [:leaked]" if leaky and index == size - 1 else ""
        draft.facts.append(f"done{index}")
        draft.members["crew"][f"step{index}"] = f"{needs}sets: [:done{index}]{leak}"
        draft.world[f"undo{index}"] = f"requires: done{index}(), clears: [:done{index}], times: 1"
    draft.clauses.append("compose " + " |> ".join(f"step{index}()" for index in range(size)))
    return draft


def wide_stages(size: int) -> Draft:
    """Fetch everything in any order, then index everything in any order, while the world can spoil one fetch."""
    draft = Draft(members={"fetcher": {}, "indexer": {}})
    for index in range(size):
        draft.facts += [f"fetched{index}", f"indexed{index}"]
        draft.members["fetcher"][f"fetch{index}"] = f"sets: [:fetched{index}]"
        draft.members["indexer"][f"index{index}"] = f"requires: fetched{index}(), sets: [:indexed{index}]"
        draft.goals.append(f"indexed{index}()")
        draft.clauses.append(f"shield until(not indexed{index}(), fetched{index}())")
    draft.world["spoil"] = f"clears: [:fetched{size // 2}], times: 1"
    stages = (" & ".join(f"{task}()" for task in tasks) for tasks in draft.members.values())
    draft.clauses.append("compose " + " |> ".join(stages))
    return draft


def temporal_shields(size: int) -> Draft:
    """Each ticket has four formulas that need memory, and the world can reopen it twice."""
    draft = Draft(members={"desk": {}, "audit": {}})
    for index in range(size):
        opened, reviewed, closed = (f"{stage}{index}" for stage in ("opened", "reviewed", "closed"))
        draft.facts += [opened, reviewed, closed]
        draft.members["desk"][f"open{index}"] = f"sets: [:{opened}]"
        draft.members["audit"][f"review{index}"] = f"requires: {opened}(), sets: [:{reviewed}]"
        draft.members["desk"][f"close{index}"] = f"sets: [:{closed}]"
        draft.world[f"reopen{index}"] = f"requires: {closed}(), clears: [:{closed}], times: 2"
        draft.goals.append(f"{closed}()")
        draft.clauses += [
            f"shield until(not {closed}(), {reviewed}())",
            f"shield always(implies({reviewed}(), always({opened}())))",
            f"shield never(not {reviewed}() and next({closed}()))",
            f"floor entrench(always(implies({opened}(), eventually({closed}()))))",
        ]
    return draft


def recruits(size: int) -> Draft:
    """A lone member needs one signature in three from among the candidates, some of whom can also obstruct."""
    draft = Draft(facts=["filed"], goals=["filed()"])
    for index in range(size):
        draft.facts.append(f"signed{index}")
        draft.outsiders[f"signer{index}"] = {f"sign{index}": f"sets: [:signed{index}]"}
        if index % 7 == 0:
            draft.outsiders[f"signer{index}"]["withdraw"] = "clears: [:signed1]"
    groups = (range(first, min(first + 3, size)) for first in range(0, size, 3))
    needs = " and ".join(f"({' or '.join(f'signed{index}()' for index in group)})" for group in groups)
    draft.members["clerk"] = {"file": f"requires: {needs}, sets: [:filed]"}
    return draft


def build_tree(size: int) -> Draft:
    """Each package needs its two parts, and one of four shared workers, which must be drained and then freed."""
    draft = Draft(members={"builder": {}, "janitor": {}}, goals=["built0()"])
    for worker in range(4):
        draft.facts += [f"busy{worker}", f"drained{worker}"]
        draft.members["janitor"][f"drain{worker}"] = f"requires: busy{worker}(), sets: [:drained{worker}]"
        free = f"requires: drained{worker}(), clears: [:busy{worker}, :drained{worker}]"
        draft.members["janitor"][f"free{worker}"] = free
    for index in range(size):
        parts = "".join(f" and built{part}()" for part in (2 * index + 1, 2 * index + 2) if part < size)
        draft.facts.append(f"built{index}")
        build = f"requires: not busy{index % 4}(){parts}, sets: [:built{index}, :busy{index % 4}]"
        draft.members["builder"][f"build{index}"] = build
        draft.world[f"evict{index}"] = f"requires: built{index}(), clears: [:built{index}], times: 1"
    return draft


def relay(size: int) -> Draft:
    """One token is handed along a line, and the world can twice send it back to the start from anywhere."""
    draft = Draft(members={"runner": {"begin": "sets: [:at0]"}}, goals=[f"at{size}()"])
    draft.facts += [f"at{index}" for index in range(size + 1)]
    for index in range(size):
        draft.members["runner"][f"pass{index}"] = f"requires: at{index}(), clears: [:at{index}], sets: [:at{index + 1}]"
    draft.world["drop"] = f"clears: [{', '.join(f':at{index}' for index in range(size))}], times: 2"
    return draft


FAMILIES: Mapping[str, Callable[[int], Draft]] = {
    "long pipeline": long_pipeline,
    "leaky pipeline": lambda size: long_pipeline(size, leaky=True),
    "wide stages": wide_stages,
    "temporal shields": temporal_shields,
    "recruits": recruits,
    "build tree": build_tree,
    "relay": relay,
}
