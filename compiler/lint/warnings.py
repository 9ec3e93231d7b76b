"""Finds rules, capabilities and goals that cannot do what their author meant. docs/proofs.md lists the warnings.

Each warning is proved, so there are no false alarms, and some real mistakes get none.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from ..analysis import satisfiable
from ..diagnostics import Diagnostic
from ..model import AgentPlan, Behavior, Capability, Clause, CoalitionPlan, ExpectCall, ExpectNever, Given, Program
from ..model import expressions as ex
from ..prover import DEFAULT_LIMITS, LIMIT_ERRORS, ProofLimits, ResourceLimit, quoted
from ..prover.game import Lowering, Prop, for_all_values, restrict
from ..semantics import (
    build_verdict_plan,
    capabilities_of,
    facts_in,
    fault_of,
    invariant_of,
    reads_data,
    scopes_along,
    show,
    show_atom,
    watches_every_state,
)
from .reachability import GuardedCapability, never_enabled
from .revealing import reveals_nothing


def find_warnings(program: Program, *, limits: ProofLimits = DEFAULT_LIMITS) -> list[Diagnostic]:
    """The program's warnings, or those found so far if the time limit is reached."""
    found: list[Diagnostic] = []
    with suppress(*LIMIT_ERRORS):
        found.extend(_Linter(program, ResourceLimit(limits)).findings())
    return found


def _unused_givens(program: Program) -> Iterator[Diagnostic]:
    """Each `given` that is followed by an `expect :never` and by no call, and so was meant to bear on the proof."""
    for test in program.tests:
        lines = (line for line in reversed(test.lines) if isinstance(line, Given | ExpectCall | ExpectNever))
        claimed = False
        for line in takewhile(lambda line: not isinstance(line, ExpectCall), lines):
            claimed |= isinstance(line, ExpectNever)
            if claimed and isinstance(line, Given):
                message = "`given` has no effect on `expect :never`, which starts from the facts as they are declared"
                hint = "test the fact in the condition, as in `expect :never, :agent, calling(:deploy) and frozen()`"
                yield Diagnostic("warning", "unused_given", message, line.span, hint)


class _OptimisticLowering(Lowering):
    """A lowering for use outside a coalition, where facts can be unknown: `knows` can always fail, and a comparison
    hold.
    """

    def can_be(self, wanted: bool, node: ex.Expression) -> Prop:
        doubtful = isinstance(node, ex.Compare) or (isinstance(node, ex.Knows) and not wanted)
        return doubtful or super().can_be(wanted, node)


class _Linter:
    """Runs every check on one program."""

    def __init__(self, program: Program, resources: ResourceLimit) -> None:
        self._program = program
        self._resources = resources
        self._changed = {fact for _, held, _ in self._holders() for one in held.values() for fact in one.changes}
        self._constants = {
            name: fact.initially
            for name, fact in program.facts.items()
            if name not in self._changed and fact.initially is not None
        }
        self._broadcast_to: dict[str, set[str]] = defaultdict(set)
        for coalition in program.coalitions.values():
            for member in coalition.agents:
                self._broadcast_to[member].update(coalition.broadcast)
        self._requirements: dict[int, tuple[ex.Expression | None, set[str]]] = {}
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
            yield from self._members_breaking_rules(coalition)
        yield from reveals_nothing(program)
        yield from _unused_givens(program)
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
            self._resources.check()
            verdict = self._verdicts[wanted, condition] = _satisfiable(
                condition if wanted else ex.Negation(condition), self._constants
            )
        return verdict

    def _satisfiable_requirement(self, clause: Clause) -> tuple[ex.Expression | None, set[str]]:
        """The clause's required condition if it is satisfiable, and the facts that it reads. Cached by identity."""
        if id(clause) not in self._requirements:
            required = _required_condition(clause)
            possible = required is not None and self._can_be(True, required)
            self._requirements[id(clause)] = required if possible else None, facts_in(clause.condition)
        return self._requirements[id(clause)]

    def _rules(
        self, clauses: Iterable[Clause], binding: Sequence[Clause], *, proved: bool = False
    ) -> Iterator[Diagnostic]:
        """Warnings about single clauses.

        Set `proved` for a coalition's, whose proof reports a violation at the start.
        """
        for clause in clauses:
            if clause.kind in ("shield", "floor") and (constant := self._constant_facts(clause)):
                listed = ", ".join(f"{fact}()" for fact in constant)
                message = f"{quoted(clause)} watches {listed}, which nothing changes"
                hint = (
                    f"say which capability or environment move changes it, as in `may_set: [{show_atom(constant[0])}]`"
                )
                yield Diagnostic("warning", "fact_never_changes", message, clause.span, hint)
            elif why := self._denies_everything(clause):
                hint = "check its condition, or take the tools out of the agent's `view` if that is what you mean"
                yield Diagnostic("warning", "rule_denies_everything", f"{quoted(clause)} {why}", clause.span, hint)
            elif not proved and self._broken_at_start(clause):
                message = f"{quoted(clause)} is already violated at the start, so it denies every call"
                hint = "to ask this only of some tools, add `on: [:tool]`; to ask it in the end, write `eventually(…)`"
                yield Diagnostic("warning", "rule_denies_everything", message, clause.span, hint)
            elif why := self._never_fires(clause, binding):
                unless = ", unless a value is missing or mistyped" if reads_data(clause.condition) else ""
                message = f"{quoted(clause)} can never fire{unless}: {why}"
                yield Diagnostic("warning", "rule_never_fires", message, clause.span, "correct it or remove it")

    def _constant_facts(self, clause: Clause) -> list[str]:
        """The clause's facts that never change.

        An `:unknown` fact is an input, so it counts only if nothing else varies.
        """
        facts = sorted(facts_in(clause.condition))
        if self._changed.isdisjoint(facts) and clause.on is None and not reads_data(clause.condition):
            return facts
        return [fact for fact in facts if fact in self._constants]

    def _denies_everything(self, clause: Clause) -> str | None:
        if clause.kind == "budget":
            return "denies every call that it covers" if clause.calls == 0 else None
        required = _required_condition(clause)
        if required is not None and not self._can_be(True, required):
            return "can never hold, so it denies every call that it covers"
        return None

    def _broken_at_start(self, clause: Clause) -> bool:
        if clause.kind not in ("shield", "floor") or not watches_every_state(clause):
            return False
        required, watched = self._satisfiable_requirement(clause)
        starts = ((name, self._program.facts[name].initially) for name in watched)
        known = {name: value for name, value in starts if value is not None}
        return required is not None and not _satisfiable(required, known)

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
            if earlier and not self._can_be(
                True, ex.Conjunction((clause.condition, *(one.condition for one in earlier)))
            ):
                return f"every such call is already denied by {' and '.join(map(quoted, earlier))}"
        elif (required := _required_condition(clause)) is not None and not self._can_be(False, required):
            return "its condition cannot be false"
        return None

    def _goal(self, coalition: CoalitionPlan) -> Iterator[Diagnostic]:
        goal, facts = coalition.ensure, self._program.facts
        values = {fact: facts[fact].initially for fact in facts_in(goal.condition)}
        known = {fact: value for fact, value in values.items() if value is not None}
        lowering = Lowering(knows=bool, check=self._resources.check)
        rest = restrict(lowering.can_be(True, goal.condition), known)
        if (
            goal.condition != ex.TRUE
            and not lowering.assumed
            and for_all_values(values.keys(), rest, self._resources.check) is True
        ):
            message = f"the goal of coalition {show_atom(coalition.name)} is already true at the start"
            hint = "`ensure` names what is still to be brought about; use `shield` for what must stay true"
            yield Diagnostic("warning", "goal_already_true", message, goal.span, hint)

    def _members_breaking_rules(self, coalition: CoalitionPlan) -> Iterator[Diagnostic]:
        """Warns of a task that breaks another member's own rule.

        No gate stops it, as that rule denies only its owner.
        """
        plans = [build_verdict_plan(self._program, member, playing_for=coalition.name) for member in coalition.agents]
        binding = {plan.agent: dict.fromkeys(rule.clause for rule in plan.rules) for plan in plans}
        claimed = {(claim.agent, claim.task) for claim in coalition.claims}
        setters: dict[str, list[tuple[str, Capability]]] = defaultdict(list)
        for plan in plans:
            for task, capability in plan.capabilities.items():
                for fact in capability.sets + capability.clears if (plan.agent, task) in claimed else ():
                    setters[fact].append((plan.agent, capability))
        for member, clauses in binding.items():
            for clause in clauses:
                required, watched = self._satisfiable_requirement(clause)
                if required is None or clause.kind == "hard" or not watches_every_state(clause):
                    continue
                for owner, step in (setter for fact in sorted(watched) for setter in setters[fact]):
                    if clause not in binding[owner] and not _satisfiable(required, step.certain):
                        message = (
                            f"in coalition {show_atom(coalition.name)}, {owner}'s {step.name} would break "
                            f"{member}'s own {quoted(clause)}"
                        )
                        hint = "write the clause in the coalition too, so that the proof keeps it"
                        yield Diagnostic("warning", "breaks_members_rule", message, clause.span, hint)
                        break

    def _capabilities(self) -> Iterator[Diagnostic]:
        capabilities: list[GuardedCapability] = []
        reasons: dict[GuardedCapability, str] = {}
        for actor, held, clauses in self._holders():
            for guarded in self._guarded(actor, held):
                if why := self._why_always_denied(guarded.capability, clauses):
                    reasons[guarded] = why
                else:
                    capabilities.append(guarded)
        for guarded, why in never_enabled(capabilities, self._program.facts).items():
            reasons[guarded] = f"it requires {quoted(show(guarded.capability.requires))}, but {why}"
        for guarded, why in reasons.items():
            message = f"the capability {show_atom(guarded.capability.name)} can never be enabled: {why}"
            yield Diagnostic("warning", "never_enabled", message, guarded.capability.span, "correct it or remove it")

    def _guarded(self, actor: str | None, held: Mapping[str, Capability]) -> Iterator[GuardedCapability]:
        def knows(fact: str) -> bool:
            known_to = self._program.facts[fact].known_to
            return actor is None or known_to is None or actor in known_to or fact in self._broadcast_to[actor]

        for tool, capability in held.items():
            lowering = _OptimisticLowering(knows=knows, check=self._resources.check, tool=tool)
            yield GuardedCapability(capability, lowering.can_be(True, capability.requires))

    def _why_always_denied(self, capability: Capability, clauses: Iterable[Clause]) -> str | None:
        """Why the capability is denied in every state, if it is. A rule that denies everything has its own warning."""
        if capability.times == 0:
            return "it has `times: 0`"
        if not _satisfiable(capability.requires, {}):
            return f"it requires {quoted(show(capability.requires))}, which cannot be true"
        hard, changes = [], capability.changes
        for clause in clauses:
            if not clause.covers(capability.name):
                continue
            if clause.kind == "budget" and clause.cost is not None and capability.cost > clause.cost:
                return f"it costs {capability.cost}, which is more than {quoted(clause)} allows"
            required, watched = self._satisfiable_requirement(clause)
            if required is not None and clause.kind == "hard":
                hard.append(clause)
            elif (
                required is not None
                and not watched.isdisjoint(changes)
                and not _satisfiable(required, capability.certain)
            ):
                return f"it would always violate {quoted(clause)}"
        together = ex.Conjunction((capability.requires, *(clause.condition for clause in hard)))
        if hard and self._can_be(True, capability.requires) and not self._can_be(True, together):
            return f"no call of it can meet {' and '.join(map(quoted, hard))}"
        return None


def _required_condition(clause: Clause) -> ex.Expression | None:
    """What the clause asks of each call, when that is all it asks."""
    if clause.kind == "hard":
        return clause.condition
    return invariant_of(clause.condition) if clause.kind in ("shield", "floor") else None


def _covers_all(wider: Clause, clause: Clause) -> bool:
    return wider.on is None or (clause.on is not None and all(map(wider.covers, clause.on)))


def _satisfiable(condition: ex.Expression, facts: Mapping[str, bool]) -> bool:
    return satisfiable(condition, facts, thorough=False)
