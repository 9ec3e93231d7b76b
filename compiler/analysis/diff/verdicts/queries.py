"""The two z3 queries of the counterexample search: one that proves, and one that finds a concrete run."""

from collections.abc import Sequence

from cc2.compiler.analysis.bounds import SizeBound
from cc2.compiler.analysis.smt import StateEncoder, SymbolicVerdict, Term, any_of, not_, verdict_at_end, verdict_on_call
from cc2.compiler.analysis.witnesses import Witness
from cc2.compiler.semantics import Rule

from ..divergence import StateDivergence
from ..versions import AgentVersion, DecisionPoint, PeerCall
from .paired_execution import PairedExecution, SymbolicThread

Rules = Sequence[Sequence[Rule]]
Script = Sequence[str | PeerCall | None]


def could_be_stricter(
    versions: tuple[AgentVersion, AgentVersion], divergence: StateDivergence, point: DecisionPoint, rules: Rules
) -> bool:
    """Whether the first version can be stricter after any history. False is a proof. No rule may need a monitor."""
    execution = _paired_execution(versions, point, (), None)
    execution.allow_divergence(divergence)
    for thread in execution.threads:
        thread.seen_states.clear()
    return execution.solver.solve(_first_is_stricter(execution, point, rules)) is not None


def find_witness(
    versions: tuple[AgentVersion, AgentVersion], point: DecisionPoint, script: Script, bound: SizeBound | None
) -> Witness | None:
    """A run of the script's steps after which the first version is stricter. A step of None is any change of facts."""
    execution, rules = (
        _paired_execution(versions, point, script, bound),
        [version.rules(point.behavior) for version in versions],
    )
    for tool in script:
        if tool is None:
            execution.external_move()
            continue
        states = execution.propose(tool)
        if isinstance(tool, str):
            execution.solver.require(*(not_(each.denied) for each in _on_call(execution, tool, states, rules)))
        execution.complete(states)
    stricter = _first_is_stricter(execution, point, rules)
    execution.prefer_declared_costs()
    solution = execution.solver.solve_readably(stricter)
    return None if solution is None else Witness(execution.concrete_steps(solution), point.ends)


def _paired_execution(
    versions: tuple[AgentVersion, AgentVersion], point: DecisionPoint, script: Script, bound: SizeBound | None
) -> PairedExecution:
    called = (step for step in (*script, point.tool) if isinstance(step, str))
    return PairedExecution(
        *versions, {*versions[0].tools, *versions[1].tools, *called, *(call.tool for call in versions[0].peers)}, bound
    )


def _first_is_stricter(execution: PairedExecution, point: DecisionPoint, rules: Rules) -> Term:
    if point.tool is not None:
        first, second = _on_call(execution, point.tool, execution.propose(point.tool), rules)
    elif point.ends:
        pairs = zip(execution.threads, rules, strict=True)
        first, second = (
            verdict_at_end(list(filter(each.version.checks_at_end, mine)), each.seen_states) for each, mine in pairs
        )
    else:
        first, second = (_on_pause(execution, thread, point) for thread in execution.threads)
    execution.context.finish()
    return first.exceeds(second)


def _on_call(
    execution: PairedExecution, tool: str, states: Sequence[StateEncoder], rules: Rules
) -> list[SymbolicVerdict]:
    return [
        verdict_on_call(thread.version.capability(tool), mine, state, thread.seen_states, thread.members)
        if thread.version.sees(tool)
        else SymbolicVerdict(True, False)
        for thread, state, mine in zip(execution.threads, states, rules, strict=True)
    ]


def _on_pause(execution: PairedExecution, thread: SymbolicThread, point: DecisionPoint) -> SymbolicVerdict:
    state = execution.between_calls(thread)
    return SymbolicVerdict(
        False, any_of(*(not_(state.truth(step.condition).false) for step in point.pauses(thread.version)))
    )
