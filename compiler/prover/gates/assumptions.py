"""Lists the assumptions that one program adds to its proof, each as a sentence for its author."""

from collections.abc import Collection, Iterator, Sequence

from cc2.compiler.semantics import show_clause, visible_tools

from ..context import ProofContext
from ..game import Action, MemberRule

_MAX_NAMES = 6


def list_assumptions(context: ProofContext, proved: Collection[MemberRule] = ()) -> tuple[str, ...]:
    """The sentences. `proved` holds the members' own shields and floors that every run is known to meet."""
    steps = list(dict.fromkeys(step for stage in context.stages for step in stage)) or context.owned_capabilities.steps
    unproved = (rule for rule in context.arena.member_rules if rule.assumed or rule not in proved)
    sentences = (
        *_of_steps(context, steps),
        *(
            f"{step.actor}'s {step.task}, tried again and again, gives each of its outcomes sooner or later"
            for step in (context.all_capabilities if context.coalition.compose else context.owned_capabilities).steps
            if step.fair
        ),
        *(f"{rule.member}'s own `{show_clause(rule.clause)}` is neither broken nor left unmet" for rule in unproved),
        *_of_opposition(context),
    )
    return tuple(dict.fromkeys(sentences))


def _of_steps(context: ProofContext, steps: Sequence[Action]) -> Iterator[str]:
    for step in steps:
        yield from (f"{step.actor}'s {step.task} can meet `{one}`" for one in step.conditions if one.assumed)
        # The gate takes such a fact for unknown when a call does not report it.
        if callee := step.capability.delegates_to:
            yield f"{callee} does what {step.actor}'s {step.task} declares, within the members' rules and limits"
        if either_way := sorted(set(step.capability.may_set).intersection(step.capability.may_clear)):
            yield f"{step.actor}'s {step.task} reports {_listed(either_way)} on every call"
    for step in steps:
        for clause in (rule.clause for rule in context.factory.plan(step.actor).rules):
            if clause.kind == "escalate" and clause.covers(step.task):
                yield f"a person approves {step.actor}'s calls that `{show_clause(clause)}` pauses"


def _of_opposition(context: ProofContext) -> Iterator[str]:
    arena, facts = context.arena, set(context.cone.facts)
    if arena.hidden:
        yield "the coalition sees every fact that is not hidden, and every move that declares a change to one"
    if context.coalition.against is not None:
        players = f"the members and {_listed(arena.opposition)}" if arena.opposition else "the members"
        yield f"nobody but {players} changes a fact that the proof reads, as `against:` says"
    agents = [action for action in arena.declared_actions if action.actor in arena.program.agents]
    changing = sorted({action.task for action in agents if not facts.isdisjoint(action.changes)})
    plans = [context.factory.plan(name) for name in arena.opposition if name in arena.program.agents]
    # The tools that a view names are moves of the game.
    plans = [plan for plan in plans if plan.tools is None and visible_tools(arena.program, plan.agent) is None]
    for tool in changing:
        if callers := [plan.agent for plan in plans if tool not in plan.capabilities]:
            yield f"{tool} is not called by {_listed(callers)}, for whom it is open but not declared"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more
