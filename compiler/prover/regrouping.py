"""Rewrites a running coalition with other members or fewer capabilities, so that it can be proved again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cc2.errors import BadInput, Refused

from ..model import Call, Claim, CoalitionPlan, FormerCoalition, Program
from ..semantics import assign_owners, capabilities_of, facts_in, hidden_facts, invariant_of
from .game import Arena, History, PastMove
from .quoting import quoted


@dataclass(frozen=True, kw_only=True)
class TeamChange:
    """Who joins and leaves, and which actors lose or regain which tasks.

    `facts` gives the present values of unvalued facts.
    """

    join: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()
    revoke: tuple[tuple[str, str], ...] = ()
    restore: tuple[tuple[str, str], ...] = ()
    facts: Mapping[str, bool] = field(default_factory=dict)


class RunSoFar(NamedTuple):
    """A run's starting values and moves, the present value of each fact that has one, and its pipeline's rest."""

    given: Mapping[str, bool]
    moves: tuple[PastMove, ...]
    facts: Mapping[str, bool]
    stages: Sequence[Sequence[Call]]


def regrouped(arena: Arena, change: TeamChange, so_far: RunSoFar) -> tuple[Program, History]:
    """The program and the history from which the changed coalition is proved and played."""
    program, team = arena.program, arena.coalition
    _check(program, team, change)
    members = tuple(sorted({*team.agents, *change.join}.difference(change.leave)))
    hidden = hidden_facts(program, members)
    for fact, value in change.facts.items():
        if fact in hidden:
            raise BadInput(f"no member of {team.name} would know {fact}, so the run cannot be given its value")
        if so_far.facts.get(fact, value) is not value:
            raise BadInput(f"{fact} is {str(not value).lower()} in this run; facts= is for what only a joiner knows")
    _check_past_is_known(arena, change.join, hidden)
    # A fact that got its value from a move was read by nothing before that.
    unknown = (fact for fact in so_far.facts if program.facts[fact].initially is None)
    starting: dict[str, bool | None] = {fact: so_far.given.get(fact, False) for fact in unknown}
    told = {fact: value for fact, value in change.facts.items() if fact not in so_far.facts}
    starting |= dict.fromkeys(arena.hidden - hidden) | told
    history = History(
        moves=(*so_far.moves, *([PastMove("", "", told)] if told and so_far.moves else [])),
        former=arena.history.former.union(change.leave).difference(members),
        revoked=arena.history.revoked.union(change.revoke).difference(change.restore),
    )
    return _rewritten(program, team, change, starting, so_far.stages), history


def _check_past_is_known(arena: Arena, joiners: Sequence[str], hidden: frozenset[str]) -> None:
    """Refuses a change whose proof would depend on silent moves, which no history holds."""
    changed = {fact for action in arena.declared_actions for fact in action.changes}
    for clause in arena.coalition.clauses:
        remembers = clause.kind != "budget" and invariant_of(clause.condition) is None
        if remembers and (unseen := (arena.hidden - hidden) & changed & facts_in(clause.condition)):
            raise Refused(f"{quoted(clause)} depends on the past of {min(unseen)}(), which the run did not see")
    for move in (one for one in arena.declared_actions if one.actor in joiners):
        if arena.hidden.issuperset(move.changes) and (unseen := hidden & move.capability.changes):
            raise Refused(f"{move.actor} may have changed {min(unseen)}() unseen, and would not know it as a member")


def _rewritten(
    program: Program,
    team: CoalitionPlan,
    change: TeamChange,
    starting: Mapping[str, bool | None],
    stages: Sequence[Sequence[Call]],
) -> Program:
    name = team.name
    compose = team.compose and replace(team.compose, stages=tuple(tuple(stage) for stage in stages if stage))
    members = tuple(sorted({*team.agents, *change.join}.difference(change.leave)))
    kept = tuple(one for one in _claims(program, team, change.join) if one.agent not in change.leave)
    floors = tuple(clause for clause in team.clauses if clause.kind == "floor")
    # One who comes back is a member again, and the proof judges the floors for members.
    former = [
        replace(one, agents=tuple(agent for agent in one.agents if agent not in change.join))
        if (one.name, one.floors) == (name, floors)
        else one
        for one in program.former_coalitions
    ]
    former += [FormerCoalition(name=name, agents=change.leave, floors=floors)] if change.leave and floors else []
    return replace(
        program,
        facts={fact: replace(one, initially=starting.get(fact, one.initially)) for fact, one in program.facts.items()},
        coalitions={**program.coalitions, name: replace(team, agents=members, claims=kept, compose=compose)},
        former_coalitions=tuple(former),
    )


def _claims(program: Program, team: CoalitionPlan, joiners: Sequence[str]) -> list[Claim]:
    """A joiner claims all that it holds, below every other claim, so it takes what nobody owns now or later."""
    claims = list(team.claims) or [
        Claim(agent=owner, task=task) for task, owner in assign_owners(program, team).owners.items()
    ]
    for joiner in joiners:
        below = min((claim.priority for claim in claims), default=0) - 1
        claims += [Claim(agent=joiner, task=task, priority=below) for task in capabilities_of(program, joiner)]
    return claims


def _check(program: Program, team: CoalitionPlan, change: TeamChange) -> None:
    for agent in change.join:
        if agent not in program.agents:
            raise BadInput(f"there is no agent {agent} in the generation that this run began with")
        if agent in team.agents:
            raise BadInput(f"{agent} is already a member of {team.name}")
    if outsiders := [agent for agent in change.leave if agent not in team.agents]:
        raise BadInput(f"{outsiders[0]} is not a member of {team.name}")
    if not change.join and set(team.agents) <= set(change.leave):
        raise BadInput(f"{team.name} needs a member; let another agent join first, or cancel the run")
    if undeclared := sorted(set(change.facts).difference(program.facts)):
        raise BadInput(f"there is no fact {undeclared[0]}")
