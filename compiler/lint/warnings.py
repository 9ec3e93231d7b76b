"""Things in a correct program that are most likely not what its author meant. Each is certain, not a guess."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ..diagnostics import Diagnostic
from ..model import expressions as ex
from ..model.plans import AgentPlan, Behavior, Capability, Clause, CoalitionPlan, Program
from ..prover.game.lowering import Lowering
from ..prover.game.propositions import Prop, for_all_values, restrict
from ..prover.limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit
from ..prover.quoting import quoted
from ..prover.results import ProofLimits
from ..semantics.formulas import watches_every_state
from ..semantics.invariants import invariant_of
from ..semantics.pipelines import fault_of
from ..semantics.printing import show, show_atom
from ..semantics.verdict_plan import capabilities_of, scopes_along, verdict_plan
from .reachability import GuardedCapability, never_enabled
from .sampling import Values, can_be


def warnings(program: Program, *, limits: ProofLimits = DEFAULT_LIMITS) -> list[Diagnostic]:
    """Past the time limit, those found so far."""
    found: list[Diagnostic] = []
    with suppress(*LIMIT_ERRORS):
        found.extend(_Linter(program, ResourceLimit(limits)).findings())
    return found


class _OptimisticLowering(Lowering):
    """Outside a coalition a fact may be in doubt, so an agent can always fail to know it, or believe it in part."""

    def can_be(self, wanted: bool, node: ex.Expression) -> Prop:
        doubtful = isinstance(node, ex.Compare) or (isinstance(node, ex.Knows) and not wanted)
        return doubtful or super().can_be(wanted, node)


class _Linter:
    def __init__(self, program: Program, meter: ResourceLimit) -> None:
        self._program = program
        self._meter = meter
        self._changed = {fact for _, held, _ in self._holders() for one in held.values() for fact in one.changes}
        self._fixed: Values = {
            ex.Fact(name): fact.initially
            for name, fact in program.facts.items()
            if name not in self._changed and fact.initially is not None
        }
        self._told: dict[str, set[str]] = defaultdict(set)
        for coalition in program.coalitions.values():
            for member in coalition.agents:
                self._told[member].update(coalition.broadcast)
        self._demands: dict[int, tuple[ex.Expression | None, set[str]]] = {}
        self._verdicts: dict[tuple[bool, ex.Expression], bool] = {}

    def findings(self) -> Iterator[Diagnostic]:
        program = self._program
        for scope in program.scopes.values():
            yield from self._rules(scope.clauses, self._above(scope.path))
        for agent in program.agents.values():
            binding = (*self._above(agent.scope), *agent.clauses)
            yield from self._rules(agent.clauses, binding)
            for behavior in agent.behaviors.values():
                yield from self._rules(behavior.clauses, (*binding, *behavior.clauses))
                yield from self._pipelines(agent, behavior, (*binding, *behavior.clauses))
        for coalition in program.coalitions.values():
            yield from self._rules(coalition.clauses, (), proved=True)
            yield from self._goal(coalition)
            yield from self._crossed_members(coalition)
        yield from self._capabilities()

    def _holders(self) -> Iterator[tuple[str | None, Mapping[str, Capability], list[Clause]]]:
        """Each actor, what it declares, and what binds it. A scope stands for any agent that may come to be in it."""
        for path, scope in self._program.scopes.items():
            yield None, scope.capabilities, self._above(path)
        for name, agent in self._program.agents.items():
            yield name, agent.capabilities, [*self._above(agent.scope), *agent.clauses]
        for name, environment in self._program.environments.items():
            yield name, environment.capabilities, []

    def _above(self, path: str) -> list[Clause]:
        scopes = scopes_along(self._program, path) if self._program.scopes else ()
        return [clause for scope in scopes for clause in scope.clauses]

    def _can_be(self, wanted: bool, condition: ex.Expression) -> bool:
        if (verdict := self._verdicts.get((wanted, condition))) is None:
            self._meter.check()
            verdict = self._verdicts[wanted, condition] = can_be(wanted, condition, self._fixed)
        return verdict

    def _meetable(self, clause: Clause) -> tuple[ex.Expression | None, set[str]]:
        """Its demand, unless nothing can meet that, and its facts. Kept by identity, as many tools ask in turn."""
        if id(clause) not in self._demands:
            demand = _demand(clause)
            meetable = demand is not None and self._can_be(True, demand)
            self._demands[id(clause)] = demand if meetable else None, ex.facts_in(clause.condition)
        return self._demands[id(clause)]

    def _rules(
        self, clauses: Iterable[Clause], binding: Sequence[Clause], *, proved: bool = False
    ) -> Iterator[Diagnostic]:
        """A proof says for itself when a clause is broken at the start."""
        for clause in clauses:
            if clause.kind in ("shield", "floor") and (idle := self._idle_facts(clause)):
                message = f"{quoted(clause)} watches {', '.join(f'{fact}()' for fact in idle)}, which nothing changes"
                hint = f"say which capability or environment move changes it, as in `may_set: [{show_atom(idle[0])}]`"
                yield Diagnostic("warning", "fact_never_changes", message, clause.span, hint)
            elif why := self._denies_everything(clause):
                hint = "check its condition, or take the tools out of the agent's `view` if that is what you mean"
                yield Diagnostic("warning", "rule_denies_everything", f"{quoted(clause)} {why}", clause.span, hint)
            elif not proved and self._broken_at_start(clause):
                message = f"{quoted(clause)} is already violated at the start, so it denies every call"
                hint = "to ask this only of some tools, add `on: [:tool]`; to ask it in the end, write `eventually(…)`"
                yield Diagnostic("warning", "rule_denies_everything", message, clause.span, hint)
            elif why := self._never_fires(clause, binding):
                unless = ", unless a value is missing or mistyped" if ex.reads_data(clause.condition) else ""
                message = f"{quoted(clause)} can never fire{unless}: {why}"
                yield Diagnostic("warning", "rule_never_fires", message, clause.span, "correct it or remove it")

    def _idle_facts(self, clause: Clause) -> list[str]:
        """An `:unknown` fact is an input, so it is idle only in a clause that has nothing else to watch."""
        facts = sorted(ex.facts_in(clause.condition))
        if self._changed.isdisjoint(facts) and clause.on is None and not ex.reads_data(clause.condition):
            return facts
        return [fact for fact in facts if ex.Fact(fact) in self._fixed]

    def _denies_everything(self, clause: Clause) -> str | None:
        if clause.kind == "budget":
            return "denies every call that it covers" if clause.calls == 0 else None
        demand = _demand(clause)
        if demand is not None and not self._can_be(True, demand):
            return "can never hold, so it denies every call that it covers"
        return None

    def _broken_at_start(self, clause: Clause) -> bool:
        if clause.kind not in ("shield", "floor") or not watches_every_state(clause):
            return False
        demand, watched = self._meetable(clause)
        starts = ((name, self._program.facts[name].initially) for name in watched)
        known: Values = {ex.Fact(name): value for name, value in starts if value is not None}
        return demand is not None and not can_be(True, demand, known)

    def _pipelines(self, agent: AgentPlan, behavior: Behavior, binding: Sequence[Clause]) -> Iterator[Diagnostic]:
        for pipeline in behavior.pipelines:
            if fault := fault_of(pipeline, capabilities_of(self._program, agent.name), binding):
                message = f"this pipeline is infeasible, so none of it can run: {fault}"
                yield Diagnostic("warning", "pipeline_infeasible", message, pipeline.span, "correct it or remove it")

    def _never_fires(self, clause: Clause, binding: Sequence[Clause]) -> str | None:
        if clause.kind == "escalate":
            if not self._can_be(True, clause.condition):
                return "its condition cannot be true"
            earlier = [one for one in binding if one.kind == "hard" and _covers_all(one, clause)]
            if earlier and not self._can_be(True, ex.And((clause.condition, *(one.condition for one in earlier)))):
                return f"every such call is already denied by {' and '.join(map(quoted, earlier))}"
        elif (demand := _demand(clause)) is not None and not self._can_be(False, demand):
            return "its condition cannot be false"
        return None

    def _goal(self, coalition: CoalitionPlan) -> Iterator[Diagnostic]:
        goal, facts = coalition.ensure, self._program.facts
        values = {fact: facts[fact].initially for fact in ex.facts_in(goal.condition)}
        known = {fact: value for fact, value in values.items() if value is not None}
        view = Lowering(knows=bool, check=self._meter.check)
        rest = restrict(view.can_be(True, goal.condition), known)
        if (
            goal.condition != ex.TRUE
            and not view.assumed
            and for_all_values(values.keys(), rest, self._meter.check) is True
        ):
            message = f"the goal of coalition {show_atom(coalition.name)} is already true at the start"
            hint = "`ensure` names what is still to be brought about; use `shield` for what must stay true"
            yield Diagnostic("warning", "goal_already_true", message, goal.span, hint)

    def _crossed_members(self, coalition: CoalitionPlan) -> Iterator[Diagnostic]:
        """A member's own rule denies only its own calls, so no gate of the coalition stops another from breaking it."""
        plans = [verdict_plan(self._program, member, playing_for=coalition.name) for member in coalition.agents]
        binding = {plan.agent: dict.fromkeys(rule.clause for rule in plan.rules) for plan in plans}
        claimed = {(claim.agent, claim.task) for claim in coalition.claims}
        setters: dict[str, list[tuple[str, Capability]]] = defaultdict(list)
        for plan in plans:
            for task, capability in plan.capabilities.items():
                for fact in capability.sets + capability.clears if (plan.agent, task) in claimed else ():
                    setters[fact].append((plan.agent, capability))
        for member, clauses in binding.items():
            for clause in clauses:
                demand, watched = self._meetable(clause)
                if demand is None or clause.kind == "hard" or not watches_every_state(clause):
                    continue
                for owner, step in (setter for fact in sorted(watched) for setter in setters[fact]):
                    if clause not in binding[owner] and not can_be(True, demand, _certain(step)):
                        message = (
                            f"in coalition {show_atom(coalition.name)}, {owner}'s {step.name} would break "
                            f"{member}'s own {quoted(clause)}"
                        )
                        hint = "write the clause in the coalition too, so that the proof keeps it"
                        yield Diagnostic("warning", "breaks_members_rule", message, clause.span, hint)
                        break

    def _capabilities(self) -> Iterator[Diagnostic]:
        abilities: list[GuardedCapability] = []
        reasons: dict[GuardedCapability, str] = {}
        for actor, held, clauses in self._holders():
            for ability in self._abilities(actor, held):
                if why := self._barred(ability.capability, clauses):
                    reasons[ability] = why
                else:
                    abilities.append(ability)
        for ability, why in never_enabled(abilities, self._program.facts).items():
            reasons[ability] = f"it requires {quoted(show(ability.capability.requires))}, but {why}"
        for ability, why in reasons.items():
            message = f"the capability {show_atom(ability.capability.name)} can never be enabled: {why}"
            yield Diagnostic("warning", "never_enabled", message, ability.capability.span, "correct it or remove it")

    def _abilities(self, actor: str | None, held: Mapping[str, Capability]) -> Iterator[GuardedCapability]:
        def knows(fact: str) -> bool:
            known_to = self._program.facts[fact].known_to
            return actor is None or known_to is None or actor in known_to or fact in self._told[actor]

        for tool, capability in held.items():
            view = _OptimisticLowering(knows=knows, check=self._meter.check, tool=tool)
            yield GuardedCapability(capability, view.can_be(True, capability.requires))

    def _barred(self, capability: Capability, clauses: Iterable[Clause]) -> str | None:
        """What rules out a capability in every state. A rule that denies everything has its own warning."""
        if capability.times == 0:
            return "it has `times: 0`"
        if not can_be(True, capability.requires, {}):
            return f"it requires {quoted(show(capability.requires))}, which cannot be true"
        hard, changes = [], capability.changes
        for clause in clauses:
            if not clause.covers(capability.name):
                continue
            if clause.kind == "budget" and clause.cost is not None and capability.cost > clause.cost:
                return f"it costs {capability.cost}, which is more than {quoted(clause)} allows"
            demand, watched = self._meetable(clause)
            if demand is not None and clause.kind == "hard":
                hard.append(clause)
            elif (
                demand is not None
                and not watched.isdisjoint(changes)
                and not can_be(True, demand, _certain(capability))
            ):
                return f"it would always violate {quoted(clause)}"
        together = ex.And((capability.requires, *(clause.condition for clause in hard)))
        if hard and self._can_be(True, capability.requires) and not self._can_be(True, together):
            return f"no call of it can meet {' and '.join(map(quoted, hard))}"
        return None


def _demand(clause: Clause) -> ex.Expression | None:
    """What the clause asks of each call, when that is all it asks."""
    if clause.kind == "hard":
        return clause.condition
    return invariant_of(clause.condition) if clause.kind in ("shield", "floor") else None


def _covers_all(wider: Clause, clause: Clause) -> bool:
    return wider.on is None or (clause.on is not None and all(map(wider.covers, clause.on)))


def _certain(capability: Capability) -> Values:
    return {ex.Fact(fact): value for fact, value in capability.certain.items()}
