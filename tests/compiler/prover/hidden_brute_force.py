"""The gates of a coalition with hidden facts, by plain search over whole sets of the reference game's states.

It follows docs/hidden-facts.md, and knows nothing of groups, numbered sets or rewritten guards.
"""

from collections import defaultdict
from functools import cache
from itertools import combinations

from tests.compiler.prover.brute_force import BruteForce


class HiddenBruteForce(BruteForce):
    def __init__(self, program, name, *, recruits=None, seen=()):
        super().__init__(program, name, recruits=recruits)
        members = {*self.coalition.agents, *(recruits or ())}
        self.hidden = frozenset(
            fact.name
            for fact in program.facts.values()
            if fact.known_to is not None and not members & set(fact.known_to) and fact.name not in seen
        )
        self.silent = [move for move in self.opposing if self.hidden and self.capability[move].changes <= self.hidden]
        self.seen_moves = [move for move in self.opposing if move not in self.silent]
        self.first_sets = self.told_apart(self.starts)
        self.grown, self.after = cache(self._grown), cache(self._after)

    def told_apart(self, states, revealed=()):
        sets = defaultdict(set)
        for state in states:
            sets[state.facts - self.hidden.difference(revealed)].add(state)
        return [frozenset(found) for found in sets.values()]

    def _grown(self, states):
        reached = list(states)
        for state in reached:
            for move in self.silent:
                reached += [one for one in self.landings(state, move) if one not in reached]
        return frozenset(reached)

    def _after(self, states, action):
        """The sets that the members can hold after a seen move, or none if it cannot be made."""
        each, is_step = [self.landings(state, action) for state in self.grown(states)], action in self.steps
        if is_step and not all(each):
            return []
        landed = [one for found in each for one in found]
        return self.told_apart(landed, self.capability[action].reveals if is_step else ())

    def is_small(self, most=250):
        """Whether it has so few states, and sets of them, that searching it is quick."""
        states, sets = dict.fromkeys(self.starts), dict.fromkeys(self.first_sets)
        for found, following in ((states, self.landings), (sets, self.after)):
            pending = list(found)
            for one in pending:
                moves = self.capability if found is states else (*self.steps, *self.seen_moves)
                news = {other: None for move in moves for other in following(one, move) if other not in found}
                found |= news
                pending += news
                if len(found) > most:
                    return False
        return True

    def any_violated(self, states, watches):
        return any(self.violated(state, watches) for state in states)

    def any_unmet(self, states, watches):
        return any(self.unmet(state, watches) for state in states)

    def all_at_goal(self, states):
        return all(map(self.at_goal, states))

    def wins(self, steps, keep=(), meet=()):
        won, live, pending, met = set(), set(), list(self.first_sets), set()
        while pending:
            if (states := pending.pop()) in met or met.add(states) or self.any_violated(states, keep):
                continue
            if self.all_at_goal(states):
                won |= set() if self.any_unmet(states, meet) else {states}
            elif not self.any_violated(self.grown(states), keep):
                live.add(states)
                pending += [one for action in (*steps, *self.seen_moves) for one in self.after(states, action)]
        # A fair step is retried only where none of its outcomes is known to lose.
        hopeful = won | live
        while hopeful != (forced := self._forced(steps, won, live & hopeful, hopeful)):
            hopeful = forced
        return hopeful.issuperset(self.first_sets)

    def _forced(self, steps, won, live, hopeful):
        def nearer(states, step):
            after, enough = self.after(states, step), any if self.is_fair(step) else all
            return after and hopeful.issuperset(after) and enough(one in won for one in after)

        opposed = {states: {one for move in self.seen_moves for one in self.after(states, move)} for states in live}
        while True:
            # Those with a step into the won sets, less each from which the opposition can leave both.
            safe = {states for states in live - won if any(nearer(states, step) for step in steps)}
            while leaving := {
                states for states in safe if any(one not in safe and one not in won for one in opposed[states])
            }:
                safe -= leaving
            if not safe:
                return won
            won = won | safe

    def recruit(self):
        others = sorted(set(self.program.agents) - set(self.coalition.agents))
        for size in range(1, len(others) + 1):
            teams = {team: type(self)(self.program, self.name, recruits=team) for team in combinations(others, size)}
            if enough := tuple(team for team, larger in teams.items() if larger.wins(larger.steps)):
                return enough
        return ()

    def _shortest_plays(self, stages):
        """Each kind of event that some play has. Their lengths are not compared."""
        found, met, pending = {}, set(), [(states, 0, frozenset()) for states in self.first_sets]
        while pending:
            if (node := pending.pop()) in met:
                continue
            met.add(node)
            states, index, done = node
            complete = index == len(stages)
            waiting = [] if complete else [step for step in stages[index] if step not in done]
            ended = not any(self.after(states, step) for step in waiting)
            possible = states if complete else self.grown(states)
            events = {
                "end": complete,
                "stall": ended and not complete,
                "goal": complete and not self.all_at_goal(states),
                "floor": self.any_violated(possible, self.floors) or (ended and self.any_unmet(possible, self.floors)),
                "shield": self.any_violated(possible, self.shields),
                "liveness": ended and self.any_unmet(possible, self.shields),
            }
            found |= {kind: None for kind, happened in events.items() if happened}
            for step in waiting:
                place = (index, done | {step}) if len(waiting) > 1 else (index + 1, frozenset())
                pending += [(one, *place) for one in self.after(states, step)]
            for move in () if complete else self.seen_moves:
                pending += [(one, index, done) for one in self.after(states, move)]
        return found
