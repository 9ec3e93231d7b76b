"""Works out from a plan which parts of a run's input and results can become `:secret` arguments.

Those are masked from the moment the run first sees them, and not only once a call has used them.
"""

from collections.abc import Collection, Iterator

from cc2.compiler.model import AgentPlan, Call, CoalitionPlan, Step
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import step_calls

from ..calls import WHOLE, Actor

_OF_RESULTS = ("history", "first", "last")


class SecretSources:
    """The expressions, and all their parts, that fill a `:secret` argument in one agent's or coalition's steps."""

    def __init__(self, plan: AgentPlan | CoalitionPlan | None, actors: Collection[Actor]) -> None:
        capabilities = [each for actor in actors for each in actor.gate.plan.capabilities.items()]
        team_steps: tuple[Step, ...] = ()
        if isinstance(plan, CoalitionPlan):
            # A strategy may call any of the members' tools, and writes no argument.
            team_steps = (plan.compose,) if plan.compose else tuple(Call(tool=tool) for tool in dict(capabilities))
        self._parts = [part for actor in actors for source in _sources(actor, team_steps) for part in ex.walk(source)]
        written = (part for part in self._parts if isinstance(part, ex.Field) and part.root == "input")
        # The keys of an input, at any depth, that could fill one. Empty only if no tool has a `:secret` argument.
        self.input_keys = frozenset(_last_key(part.keys) for part in written).union(
            *(capability.secret_arguments for _, capability in capabilities)
        )

    def result_keys(self, tool: str) -> set[str]:
        """The keys of the tool's result, at any depth, that a step passes as a `:secret` argument."""
        parts = self._parts
        # A whole `result` goes straight to its call, so nothing can show it before that call masks it.
        keys = {part.keys[-1] for part in parts if isinstance(part, ex.Field) and part.root == "result" and part.keys}
        lasts = [part for part in parts if isinstance(part, ex.Last) and part.part == "result"]
        keys |= {_last_key(part.keys) for part in lasts if part.tool == tool}
        for part in parts:
            if isinstance(part, ex.Selected) and tool in (part.tools or (tool,)) and part.function in _OF_RESULTS:
                # Of `history(…)` or a whole call, any part of the result may be taken.
                keys |= {_last_key(part.keys[1:])} if part.keys[:1] in ((), ("result",)) else set()
        return keys


def _sources(actor: Actor, team_steps: tuple[Step, ...]) -> Iterator[ex.Expression]:
    own_steps = (step for behavior in actor.gate.plan.behaviors.values() for step in behavior.steps)
    for call in step_calls((*team_steps, *own_steps)):
        for name in actor.secret_arguments(call.tool):
            # An argument that is not written is filled by name, from a result if any has it.
            yield call.arguments.get(name, ex.Field("result", (name,)))


def _last_key(keys: tuple[str, ...]) -> str:
    return keys[-1] if keys else WHOLE
