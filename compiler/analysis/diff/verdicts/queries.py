"""What the solver says of two revisions on one question."""

from collections.abc import Sequence

from cc2.compiler.analysis.smt.encoder import StateEncoder
from cc2.compiler.analysis.smt.solver import Term, any_of, not_
from cc2.compiler.analysis.witnesses import Witness
from cc2.compiler.semantics.verdict_plan import Rule

from ..divergence import StateDivergence
from ..versions import AgentVersion, DecisionPoint, PeerCall
from .paired_execution import PairedExecution, SymbolicThread
from .symbolic_gate import SymbolicVerdict, verdict_at_end, verdict_on_call

Rules = Sequence[Sequence[Rule]]
Script = Sequence[str | PeerCall | None]


def could_be_stricter(
    sides: tuple[AgentVersion, AgentVersion], drift: StateDivergence, question: DecisionPoint, rules: Rules
) -> bool:
    """False proves that, whatever came before, the first side is never the harsher. No rule may need a monitor."""
    play = _paired_execution(sides, question, ())
    play.let_drift(drift)
    for thread in play.threads:
        thread.trail.clear()
    return play.solver.solve(_first_is_stricter(play, question, rules)) is not None


def find_witness(sides: tuple[AgentVersion, AgentVersion], question: DecisionPoint, script: Script) -> Witness | None:
    """A run of these steps after which the first side is the harsher. None stands for any change of facts."""
    play, rules = _paired_execution(sides, question, script), [side.rules(question.behavior) for side in sides]
    for tool in script:
        if tool is None:
            play.move()
            continue
        states = play.propose(tool)
        if isinstance(tool, str):
            play.solver.require(*(not_(each.denied) for each in _on_call(play, tool, states, rules)))
        play.complete(states)
    harsher = _first_is_stricter(play, question, rules)
    play.prefer_declared_costs()
    solution = play.solver.solve_readably(harsher)
    return None if solution is None else Witness(play.moments(solution), question.ends)


def _paired_execution(
    sides: tuple[AgentVersion, AgentVersion], question: DecisionPoint, script: Script
) -> PairedExecution:
    called = (step for step in (*script, question.tool) if isinstance(step, str))
    return PairedExecution(*sides, {*sides[0].tools, *sides[1].tools, *called, *(call.tool for call in sides[0].peers)})


def _first_is_stricter(play: PairedExecution, question: DecisionPoint, rules: Rules) -> Term:
    if question.tool is not None:
        first, second = _on_call(play, question.tool, play.propose(question.tool), rules)
    elif question.ends:
        pairs = zip(play.threads, rules, strict=True)
        first, second = (verdict_at_end(list(filter(each.side.owes_at_end, mine)), each.trail) for each, mine in pairs)
    else:
        first, second = (_on_pause(play, thread, question) for thread in play.threads)
    play.context.values.instantiate_quantifiers()
    return first.exceeds(second)


def _on_call(play: PairedExecution, tool: str, states: Sequence[StateEncoder], rules: Rules) -> list[SymbolicVerdict]:
    return [
        verdict_on_call(thread.side.capability(tool), mine, state, thread.trail, thread.members)
        if thread.side.sees(tool)
        else SymbolicVerdict(True, False)
        for thread, state, mine in zip(play.threads, states, rules, strict=True)
    ]


def _on_pause(play: PairedExecution, thread: SymbolicThread, question: DecisionPoint) -> SymbolicVerdict:
    state = play.resting(thread)
    return SymbolicVerdict(
        False, any_of(*(not_(state.truth(step.condition).false) for step in question.pauses(thread.side)))
    )
