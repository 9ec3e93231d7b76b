"""The gates of a coalition by plain search of the reference game, with arith's own game solver."""

from itertools import combinations

from cc2.arith import strategic
from cc2.compiler.semantics.plans.ownership import assign_owners
from cc2.compiler.semantics.plans.pipelines import assess
from tests.compiler.prover.reference_game import Action, ReferenceGame


class BruteForce(ReferenceGame):
    """Knows nothing of propositions, diagrams, orderings or cones. It leaves `common_knowledge` out."""

    def __init__(self, program, name, *, recruits=None):
        super().__init__(program, name, recruits)
        self.name, self.ownership = name, assign_owners(program, self.coalition)

    def verdict(self):
        """What failed, the recruits, the obligations, and the length of each shortest trace of a pipeline."""
        found = {"failed": [], "recruit": None, "obligations": [], "shortest": {}}
        if not self.wins(self.steps):
            found["failed"], found["recruit"] = ["ensure"], self.recruit()
        if self.ownership.faults:
            found["failed"].append("owns")
        elif self.coalition.compose:
            self._judge_pipeline(found)
        elif not found["failed"]:
            self._judge_strategy(found)
        found["failed"].sort()
        return found

    def wins(self, steps, keep=(), meet=()):
        return self.winning(steps, keep, meet).issuperset(self.starts)

    def winning(self, steps, keep=(), meet=(), *, whole=False):
        """The reachable states that are won with the opposition to move: between its moves too, if `whole`.

        A node is such a state, or one with the coalition to move, or a chosen step awaiting its outcome.
        """

        def over(state):
            return self.violated(state, keep) or self.at_goal(state)

        def following(state, turn):
            if over(state):
                return []
            if turn == "opposition":
                return [(landing, "coalition") for landing in self._opposed(state, over)]
            if turn == "coalition":
                return [(state, step) for step in steps if self.landings(state, step)]
            return [(landing, "opposition") for landing in self.landings(state, turn)]

        edges, pending = {}, [(start, "opposition") for start in self.starts]
        while pending:
            if (node := pending.pop()) not in edges:
                edges[node] = following(*node) or [node]
                pending += [*edges[node], (node[0], "opposition")] if whole else edges[node]
        won = {
            node
            for node in edges
            if over(node[0]) and not self.violated(node[0], keep) and not self.unmet(node[0], meet)
        }
        fair = {node for node in edges if node[1] in steps and self.is_fair(node[1])}
        # The coalition picks the outcome of a fair step, for as long as no outcome of it is known to lose.
        while True:
            picks = fair | {node for node in edges if node[1] == "coalition"}
            game = strategic.Game(
                agents=("coalition", "opposition"),
                states=tuple(edges),
                moves=lambda node, agent, picks=picks: (
                    edges[node] if (node in picks) == (agent == "coalition") else [None]
                ),
                successor=lambda node, joint: joint[0] or joint[1],
            )
            winning = set(strategic.reach(game, ["coalition"], won))
            if fair == (fair := {node for node in fair if winning.issuperset(edges[node])}):
                return {state for state, turn in winning if turn == "opposition"}

    def recruit(self):
        others = sorted(set(self.program.agents) - set(self.coalition.agents))
        for size in range(1, len(others) + 1):
            teams = {team: BruteForce(self.program, self.name, recruits=team) for team in combinations(others, size)}
            if enough := tuple(team for team, larger in teams.items() if larger.wins(larger.steps)):
                return enough
        return ()

    def _opposed(self, state, over):
        reached, pending = {state: None}, [state]
        while pending:
            current = pending.pop()
            for move in () if over(current) else self.opposing:
                pending += [landing for landing in self.landings(current, move) if landing not in reached]
                reached |= dict.fromkeys(self.landings(current, move))
        return reached

    def _judge_strategy(self, found):
        floors, shields = self.floors, self.shields
        owned = [step for step in self.steps if self.ownership.owners.get(step.task) == step.actor]
        for gate, keep, meet in (("owns", (), ()), ("floor", floors, floors), ("shield", floors + shields, floors)):
            if not self.wins(owned, keep, meet):
                found["failed"].append(gate)
                return
        if not self.wins(owned, floors + shields, floors + shields):
            found["obligations"] = ["liveness"]

    def _judge_pipeline(self, found):
        owners = self.ownership.owners
        stages = [[Action(owners[call.tool], call.tool) for call in one] for one in self.coalition.compose.stages]
        budgets = [clause for clause in self.coalition.clauses if clause.kind == "budget"]
        shortest = found["shortest"] = self._shortest_plays(stages)
        if (
            assess([[self.capability[step] for step in stage] for stage in stages], budgets).fault
            or "end" not in shortest
        ):
            found["failed"].append("compose")
            return
        found["failed"] += [gate for gate in ("floor", "shield") if gate in shortest]
        if not found["failed"]:
            found["obligations"] = [kind for kind in ("goal", "liveness", "stall") if kind in shortest]

    def _shortest_plays(self, stages):
        """Breadth first, so each kind of event is first met at its least number of moves."""
        shortest, floors, shields = {}, self.floors, self.shields
        frontier = seen = {(start, 0, frozenset()) for start in self.starts}
        moves = 0
        while frontier:
            following = set()
            for state, index, done in frontier:
                complete = index == len(stages)
                waiting = [] if complete else [step for step in stages[index] if step not in done]
                ended = not any(self.landings(state, step) for step in waiting)
                events = {
                    "end": complete,
                    "stall": ended and not complete,
                    "goal": complete and not self.at_goal(state),
                    "floor": self.violated(state, floors) or (ended and self.unmet(state, floors)),
                    "shield": self.violated(state, shields),
                    "liveness": ended and self.unmet(state, shields),
                }
                shortest = {kind: moves for kind, happened in events.items() if happened} | shortest
                for step in waiting:
                    place = (index, done | {step}) if len(waiting) > 1 else (index + 1, frozenset())
                    following |= {(landing, *place) for landing in self.landings(state, step)}
                for move in () if complete else self.opposing:
                    following |= {(landing, index, done) for landing in self.landings(state, move)}
            frontier, seen, moves = following - seen, seen | following, moves + 1
        return shortest
