"""Records what a coalition's proof reads, so that a publish can reuse the proof after an unrelated change."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..model import Capability, CoalitionPlan, FactPlan, Program, ScopePlan, lineage, stored
from ..semantics import facts_in
from .context import ProofContext
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit


@stored("dependencies")
@dataclass(frozen=True, slots=True, kw_only=True)
class Dependencies:
    """The actors, scopes and facts that a proof reads. This is a stored format.

    An admissible verdict stays valid unless it reads the old or the new form of something that changed. `open` is set
    when every non-member opposes, and `counts_moves` when even a move that changes nothing matters.
    """

    coalition: str
    actors: tuple[str, ...]
    scopes: tuple[str, ...]
    facts: tuple[str, ...]
    open: bool
    counts_moves: bool

    def reads_fact(self, fact: FactPlan) -> bool:
        """Any fact that not everyone knows may be a hidden one, which decides which moves are silent."""
        return fact.name in self.facts or fact.known_to is not None

    def reads_actor(self, name: str, capabilities: Iterable[Capability]) -> bool:
        """An agent or an environment, given all that it can do, its scopes' capabilities included."""
        return name in self.actors or (self.open and self._disturbed_by(capabilities))

    def reads_scope(self, scope: ScopePlan) -> bool:
        return scope.path in self.scopes or (self.open and self._disturbed_by(scope.capabilities.values()))

    def reads_coalition(self, coalition: CoalitionPlan) -> bool:
        """Another coalition matters through its floors, which bind its members."""
        binding = any(clause.kind == "floor" for clause in coalition.clauses)
        return coalition.name == self.coalition or (binding and not set(self.actors).isdisjoint(coalition.agents))

    def _disturbed_by(self, capabilities: Iterable[Capability]) -> bool:
        return any(self.counts_moves or not one.changes.isdisjoint(self.facts) for one in capabilities)


def depends_on(program: Program, name: str) -> Dependencies:
    context = ProofContext(program, name, ResourceLimit(DEFAULT_LIMITS))
    coalition = context.coalition
    try:
        cone = context.cone
        acting, facts, counts_moves = {action.actor for action in cone.actions}, set(cone.facts), cone.counts_moves
        if context.arena.hidden:
            # Any move may tell the members something, or change what they cannot see.
            acting, counts_moves = {action.actor for action in context.arena.declared_actions}, True
            facts = set(program.facts)
    except LIMIT_ERRORS:
        acting, facts, counts_moves = {*program.agents, *program.environments}, set(program.facts), True
    actors = acting.union(coalition.agents, coalition.against or (), (claim.agent for claim in coalition.claims))
    scopes = {path for actor in actors if actor in program.agents for path in lineage(program.agents[actor].scope)}
    return Dependencies(
        coalition=name,
        actors=tuple(sorted(actors)),
        scopes=tuple(sorted(scopes)),
        facts=tuple(
            sorted(facts.union(coalition.broadcast, *(facts_in(one.condition) for one in coalition.common_knowledge)))
        ),
        open=coalition.against is None,
        counts_moves=counts_moves,
    )
