"""Makes the tool call of a behavior's or a coalition's step, through the gate."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from cc2.errors import MissingExtraError

from ..calls import CalleeWaiting, CallRequest, CallResult, Waiting
from ..composition import MountedView
from ..runs import AgentInterrupt, AgentRequest, HarnessRunContext
from .events import EventStream
from .progress import PlannedCall, Progress
from .tool_runner import NO_SUCH_TOOL, ToolRunner


class Pause(tuple[AgentInterrupt, ...]):
    """What a run waits for: the answers of people, or of its caller."""

    @classmethod
    def until_answered(cls, waiting: Waiting) -> "Pause":
        questions = waiting.questions if isinstance(waiting, CalleeWaiting) else ()
        approvals = (AgentInterrupt(each.to_dict(), each.step) for each in waiting.approvals)
        return cls([*(AgentInterrupt(*each) for each in questions), *approvals])


class StepCaller:
    """Calls plain tools for one execution of a run. An adapter extends it for tools that use its framework."""

    def __init__(self, context: HarnessRunContext, events: EventStream | None = None) -> None:
        self.context, self.events = context, events

    def runners(self, actor: str | None = None) -> Mapping[str, ToolRunner]:
        """The runner of each tool that the agent, or that member of the coalition, can see."""
        view = self.view(actor)
        if ToolRunner not in view.cache:
            view.cache[ToolRunner] = {name: ToolRunner(mounted.tool) for name, mounted in view.tools.items()}
        runners: Mapping[str, ToolRunner] = view.cache[ToolRunner]
        return runners

    def view(self, actor: str | None) -> MountedView:
        return self.context.view if actor is None else self.context.members[actor]

    async def call(self, call: PlannedCall, arguments: dict[str, Any], progress: Progress) -> CallResult | Pause:
        """`arguments` are the planned ones together with the secret ones."""
        runner = self.runners(call.actor).get(call.tool)
        if runner is not None and any(each.__module__.startswith("langchain") for each in type(runner.tool).__mro__):
            # Its own entry point would validate again, and could then run on what the gate never saw.
            raise MissingExtraError("langgraph", f"the LangChain tool {call.tool}")
        plans = self.context.calls.plans(call.actor)
        request = CallRequest(
            id=call.call_id,
            place=call.place,
            step=call.step,
            tool=call.tool,
            actor=call.actor,
            arguments=arguments,
            validate=partial(runner.validate_for_gate, plans) if runner else _no_such_tool,
            validated_as=runner and runner.tool,
            aliases=runner.aliases if runner else {},
            blocking=runner is not None and runner.blocking,
        )
        result = await self.context.calls.call(request, runner.run if runner else _no_such_tool)
        return Pause.until_answered(result) if isinstance(result, Waiting) else result

    def prepare_resume(self, request: AgentRequest, call: PlannedCall) -> None:
        """Hands the resume value to the tool that asked for it, or raises. A plain tool has no way to ask."""
        if call.step is None or call.waiting_on:
            raise MissingExtraError("langgraph", f"resuming run {self.context.run_id}")

    async def restore_older_run(self, progress: Progress) -> bool:
        """Fills in the progress of a run that an earlier release kept elsewhere, and says whether there was any."""
        return False


def _no_such_tool(arguments: object) -> Any:
    raise ValueError(NO_SUCH_TOOL)
