"""The `common_knowledge` gate: each listed condition must hold at every start, whatever facts a member lacks."""

from cc2.compiler.model import Assertion
from cc2.compiler.semantics import facts_in, show, show_atom

from ..bdd import DiagramManager, confirm
from ..game import ActionFactory, Prop, holds, restrict, variables
from ..quoting import quoted
from ..results import GateResult, Trace


def judge_common_knowledge(factory: ActionFactory) -> GateResult:
    if unknowable := [fact for fact in factory.coalition.broadcast if fact in factory.hidden]:
        return _nobody_knows(factory, unknowable[0])
    listed = factory.coalition.common_knowledge
    for assertion in listed:
        if failure := _failure(factory, assertion):
            return failure
    reason = "every member knows all that is listed, at every start" if listed else "nothing is listed"
    return GateResult(gate="common_knowledge", status="passed", reason=reason, span=listed[0].span if listed else None)


def _nobody_knows(factory: ActionFactory, fact: str) -> GateResult:
    reason = f"the members cannot know {fact}(), so none of them can broadcast it; {_remedy(factory, fact)}"
    return GateResult(gate="common_knowledge", status="failed", reason=reason, span=factory.coalition.span)


def _remedy(factory: ActionFactory, fact: str) -> str:
    knowers = [show_atom(one) for one in factory.program.facts[fact].known_to or () if one in factory.program.agents]
    return f"recruit {' or '.join(knowers)}, who knows it" if knowers else "add a member to its `known_to:`"


def _failure(factory: ActionFactory, assertion: Assertion) -> GateResult | None:
    members = factory.coalition.agents
    claim = factory.coalition_lowering(members).can_be(True, assertion.condition)
    initially = {fact: factory.program.facts[fact].initially for fact in sorted(facts_in(assertion.condition))}
    fixed = {fact: value for fact, value in initially.items() if value is not None}
    ignorant = {fact: [one for one in members if not factory.knows(one, fact, member=True)] for fact in initially}
    name = quoted(f"{assertion.label}()" if assertion.label else show(assertion.condition))
    if (world := _falsifying(factory, claim, fixed)) is not None:
        reason = f"{name} is not true at {'the' if len(fixed) == len(initially) else 'every'} start"
        trace = Trace(start=dict(sorted(world.items())), ending=f"{name} is false")
    elif (world := _falsifying(factory, claim, {one: fixed[one] for one in fixed if not ignorant[one]})) is not None:
        lacked = [fact for fact, value in fixed.items() if world.get(fact, value) is not value]
        gaps = "; ".join(f"{fact}() is not known to {' or '.join(ignorant[fact])}" for fact in lacked)
        reason = f"{name} is not common knowledge: {gaps}; add `broadcast [{', '.join(map(show_atom, lacked))}]`"
        if hidden := [fact for fact in lacked if fact in factory.hidden]:
            reason = f"the members cannot know {hidden[0]}(), so {name} is not common knowledge; "
            reason += f"{_remedy(factory, hidden[0])}, and add `broadcast [{show_atom(hidden[0])}]`"
        supposed = " and ".join(f"{fact}() is {str(world[fact]).lower()}" for fact in lacked)
        ending = f"for all that the members know in common, {supposed}, and then {name} is false"
        trace = Trace(start=dict(sorted((world | fixed).items())), ending=ending)
    else:
        return None
    return GateResult(gate="common_knowledge", status="failed", reason=reason, span=assertion.span, trace=trace)


def _falsifying(factory: ActionFactory, claim: Prop, fixed: dict[str, bool]) -> dict[str, bool] | None:
    """Values of the claim's facts, agreeing with those that are fixed, that make it false."""
    rest = restrict(claim, fixed)
    if isinstance(rest, bool):
        return None if rest else fixed
    free = [fact for fact in variables(rest) if isinstance(fact, str)]
    diagrams = DiagramManager(dict.fromkeys(free, 1), factory.resources)
    false = ~diagrams.of(rest)
    if not false.satisfiable():
        return None
    world = fixed | diagrams.example(false, free)
    confirm(not holds(claim, {fact for fact, value in world.items() if value}))
    return world
