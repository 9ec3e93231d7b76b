"""The arena of a coalition's game: its players, their actions, the goal and the monitors."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain

from cc2.compiler.semantics import watches_every_state

from .actions import Action
from .automata import ANY_MOVE, Automaton
from .factory import ActionFactory
from .history import PastMove
from .propositions import Variable
from .shared_budget import shared_budgets


class Arena:
    """One coalition against its opposition. With `recruits` as extra members, it has only what `ensure` needs.

    `clause_monitors` are those of the coalition's own `floors` and `shields`. `state_monitors` adds each monitor of an
    actor that sees every state. Here every fact is seen; `hidden.HiddenArena` is the arena in which some are not.
    """

    def __init__(self, factory: ActionFactory, *, recruits: Collection[str] | None = None) -> None:
        program, coalition = factory.program, factory.coalition
        self.program = program
        self.coalition = coalition
        self.resources = factory.resources
        self.members = sorted({*coalition.agents, *(recruits or ())})
        others = (*program.agents, *program.environments) if coalition.against is None else coalition.against
        self.opposition = sorted(set(others).difference(self.members))
        parts = {
            actor: factory.of_actor(actor, member=actor in self.members) for actor in (*self.members, *self.opposition)
        }
        self._with_joint_rules = [part for part in parts.values() if part.joint_counters or part.joint_monitors]
        self.history = history = factory.history
        # After a change of members or capabilities, a rule may read a counter that no action still advances.
        owned = (one.counters for part in parts.values() for one in part.actions)
        self.counters = [*dict.fromkeys(chain(*owned, *(part.joint_counters for part in parts.values())))]
        steps = [step for member in self.members for step in parts[member].actions]
        self.budgets = list(shared_budgets(coalition, steps, factory.new_slot))
        actions = (one for part in parts.values() for one in part.actions)
        self.actions = [self._in_team(one) for one in actions if (one.actor, one.task) not in history.revoked]
        self.declared_actions = self.actions
        seen = cache(self._in_team)
        self.written_steps: dict[Hashable, Action] = {
            place: seen(step) for part in parts.values() for place, step in part.steps.items()
        }
        self.written_steps |= self._past_actions(factory)
        lowering = factory.coalition_lowering(coalition.agents)
        self.goal = lowering.can_be(True, coalition.ensure.condition)
        kept = [clause for clause in coalition.clauses if clause.kind != "budget" and recruits is None]
        self.clause_monitors = [
            monitor for clause in kept for monitor in factory.monitors(clause, {ANY_MOVE: lowering})
        ]
        self.floors = [monitor for monitor in self.clause_monitors if monitor.clause.kind == "floor"]
        self.shields = [monitor for monitor in self.clause_monitors if monitor.clause.kind == "shield"]
        members = coalition.agents if recruits is None else ()
        self.member_rules = [rule for member in members for rule in parts[member].member_rules]
        by_actor = {action.actor: action.shields for action in self.actions}
        owed = [rule.monitors for rule in self.member_rules if watches_every_state(rule.clause)]
        self.state_monitors = [
            *self.clause_monitors,
            *dict.fromkeys(one for found in (*by_actor.values(), *owed) for one in found),
        ]
        self.slot_count = factory.slot_count
        self.hidden = frozenset[str]()
        # The facts that a run must follow, whether or not they affect the proof.
        self.tracked_facts: set[str] = set()
        self.always_relevant: list[Action] = []

    def action_of(self, move: PastMove) -> Action | None:
        """The action that replays a past move, or None for a call that is not in the game."""
        return self.written_steps.get((move.actor, move.task, move.by_member)) or self.by_name.get(
            (move.actor, move.task)
        )

    def _past_actions(self, factory: ActionFactory) -> dict[Hashable, Action]:
        """The past moves that can no longer be made as they were: the actor has changed sides, or lost the task."""
        found: dict[Hashable, Action] = {}
        for actor, task, by_member in dict.fromkeys((one.actor, one.task, one.by_member) for one in self.history.moves):
            playing = actor in (self.members if by_member else self.opposition)
            if actor and (not playing or (actor, task) in self.history.revoked):
                for action in (one for one in factory.actions(actor, member=actor in self.members) if one.task == task):
                    past = replace(action, opposing=not by_member, conditions=())
                    found[actor, task, by_member] = self._seen_by_others(past)
        return found

    def _in_team(self, action: Action) -> Action:
        """The action with all that it owes to the coalition. A pipeline's budget is judged on the pipeline itself."""
        action = self._seen_by_others(action)
        for budget in self.budgets:
            action = budget.charged(action, guarded=not self.coalition.compose)
        return action

    def _seen_by_others(self, action: Action) -> Action:
        """A member's action, with the counters and monitors that it moves in the rules of the other actors."""
        if not self._with_joint_rules or action.opposing:
            return action
        parts, key = self._with_joint_rules, (action.actor, action.task)
        counters = (one for part in parts for one in part.joint_counters if key in one.weights)
        observers = tuple(one for part in parts for one in part.joint_monitors if key in one.tests)
        return replace(action, counters=(*action.counters, *counters), observers=observers)

    @cached_property
    def by_name(self) -> Mapping[tuple[str, str], Action]:
        return {(action.actor, action.task): action for action in self.actions}

    def affected_monitors(self, facts: Iterable[str]) -> dict[Automaton, None]:
        """The monitors whose residuals can change in a move that changes only these facts."""
        counting_moves, readers = self._readers
        return dict.fromkeys((*counting_moves, *(monitor for fact in facts for monitor in readers.get(fact, ()))))

    @cached_property
    def _readers(self) -> tuple[list[Automaton], dict[Variable, list[Automaton]]]:
        readers: dict[Variable, list[Automaton]] = {}
        for monitor in self.state_monitors:
            for fact in monitor.reads:
                readers.setdefault(fact, []).append(monitor)
        return [monitor for monitor in self.state_monitors if monitor.counts_moves], readers
