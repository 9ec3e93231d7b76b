"""One tool call of a graph, on its way to the gate and back."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, AsyncCallbackManagerForToolRun, BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import patch_config, set_config_context
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolRuntime

from cc2.runtime.calls import CallRequest, CallResult, ToolReturn
from cc2.runtime.engines import NO_SUCH_TOOL

from .call_keys import ENCLOSING_CALL, CallKey
from .graph_run import GRAPH_RUN, GraphRun
from .interrupts import ToolInterrupts, unless_waiting
from .raw_tool_guard import IN_GRAPH, TASK, TOOL_GUARD, InstalledToolGuard, RawToolGuard
from .replies import Reply, for_the_store, from_the_store
from .runners import runners_of


class ToolInvocation:
    """A call of the tool that has this name in the run's view. `injected` comes from the graph and is not judged."""

    def __init__(
        self,
        config: RunnableConfig,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        injected: Mapping[str, Any],
        call_id: str | None = None,
        actor: str | None = None,
    ) -> None:
        self._config = config
        self._graph_run: GraphRun = config["configurable"][GRAPH_RUN]
        context = self._context = self._graph_run.context
        self._runners = runners_of(context.view if actor is None else context.members[actor])
        self._injected_parameters = self._runners[tool].injected if tool in self._runners else {}
        self._tool, self._actor = tool, actor
        self._arguments = self._without_injected(arguments)
        self._injected = {name: value for name, value in injected.items() if name in self._injected_parameters}
        self._given_id = call_id
        self._aliases = self._runners[tool].aliases if tool in self._runners else {}
        secret = context.pin.actor(actor).secret_arguments(tool)
        self._secret = [key for name in secret for key in (name, *self._aliases.get(name, ()))]
        for name in self._secret:
            if isinstance(value := self._arguments.get(name), str):
                self._graph_run.secret_arguments.add(value)
        self._validated: dict[str, Any] = {}
        self._reply: Reply | None = None
        # Whether the tool itself has begun to run.
        self.started = False

    async def run(self, key: CallKey | None = None) -> tuple[CallResult, Reply]:
        """Raises GraphInterrupt when the call has to wait, once the node's other calls have ended.

        Without a `key`, it gets the one of its place in the graph.
        """
        async with self._graph_run.concurrent_call(self._config):
            # A call is keyed by its checkpoint and its arguments, so a resume must find whatever gave it those.
            await self._context.checkpoints.flush_step()
            # A chosen step stays the same call if its task passes to another member.
            call = None if self._context.pin.chooses else self._actor, self._tool, self._given_id, self._arguments
            self._key = key or await self._graph_run.call_keys.key_for(self._config, *call)
            self._id = self._given_id or f"direct_{self._key.place[:12]}"
            self._manager = await self._start_callbacks()
            try:
                answer = await self._context.calls.call(self._request(), self._execute, control_flow=(GraphBubbleUp,))
                result = unless_waiting(answer)
            except BaseException as error:
                await self._manager.on_tool_error(error, tool_call_id=self._id)
                raise
            # The stored form is used only when the tool did not run just now.
            own = self._reply if result.ok else None
            reply = from_the_store(result) if own is None else own._replace(note=result.note)
            if _is_traced(self._manager.handlers):
                await self._manager.on_tool_end(reply.as_message(self._tool, self._id), name=self._tool)
        return result, reply

    def _request(self) -> CallRequest:
        return CallRequest(
            id=self._id,
            place=self._key.place,
            checkpoint=self._key.checkpoint,
            step=self._key.step,
            tool=self._tool,
            actor=self._actor,
            arguments=self._arguments,
            validate=self._validate,
            validated_as=self._runners[self._tool].tool if self._tool in self._runners else None,
            aliases=self._aliases,
            blocking=self._tool in self._runners and self._runners[self._tool].blocking,
            from_model=bool(self._given_id),
        )

    async def _start_callbacks(self) -> AsyncCallbackManagerForToolRun:
        tool = self._runners[self._tool].tool if self._tool in self._runners else None
        manager = AsyncCallbackManager.configure(
            self._config.get("callbacks"),
            getattr(tool, "callbacks", None),
            inheritable_tags=self._config.get("tags"),
            local_tags=getattr(tool, "tags", None),
            inheritable_metadata=self._config.get("metadata"),
            local_metadata=getattr(tool, "metadata", None),
        )
        for guard in [handler for handler in manager.handlers if isinstance(handler, RawToolGuard)]:
            manager.remove_handler(guard)
        manager.remove_handler(self._graph_run.call_keys)
        shown = self._traced_arguments() if _is_traced(manager.handlers) else {}
        described = {"name": self._tool, "description": getattr(tool, "description", "")}
        return await manager.on_tool_start(described, str(shown), inputs=shown, tool_call_id=self._id)

    def _traced_arguments(self) -> dict[str, Any]:
        return self._graph_run.masked(
            {name: value for name, value in self._arguments.items() if name not in self._secret}
        )

    def _without_injected(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self._injected_parameters}

    def _with_runtime(self, injected: Mapping[str, Any], **changes: Any) -> dict[str, Any]:
        runtimes = {name: value for name, value in self._injected.items() if isinstance(value, ToolRuntime)}
        return {
            name: replace(runtimes[name], **changes) if name in runtimes else value for name, value in injected.items()
        }

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self._tool not in self._runners:
            raise ValueError(NO_SUCH_TOOL)
        # Pydantic would check the state and the run's context against the types of a plain `ToolRuntime`.
        injected = self._with_runtime(self._injected, context=None, state={})
        plans, given = self._context.calls.plans(self._actor), self._without_injected(arguments) | injected
        self._validated = self._runners[self._tool].validate_for_gate(plans, given, self._id)
        return self._without_injected(self._validated)

    def _is_governed(self, name: str, tool: object) -> bool:
        return name in self._runners or self._context.is_installed(name, tool)

    async def _execute(self, arguments: dict[str, Any]) -> ToolReturn:
        self.started = True
        interrupts = ToolInterrupts(self._key.place, self._graph_run.answers)
        callbacks = self._manager.get_child()
        callbacks.add_handler(self._graph_run.call_keys)
        # Among the callbacks, the guard also reaches a thread that is handed the config without the tool's context.
        guard = InstalledToolGuard(self._tool, self._config["metadata"].get(TASK), self._is_governed)
        callbacks.add_handler(guard)
        config = patch_config(self._config, callbacks=callbacks)
        config["configurable"] = {**interrupts.scoped(config["configurable"]), ENCLOSING_CALL: self._key.place}
        injected = {name: value for name, value in self._validated.items() if name in self._injected_parameters}
        injected = self._with_runtime(injected, config=config)
        try:
            with set_config_context(config) as variables:
                variables.run(IN_GRAPH.set, False)
                variables.run(TOOL_GUARD.set, guard)
                running = self._runners[self._tool].reply({**arguments, **injected}, config, self._manager)
                reply = await asyncio.create_task(running, context=variables)
        except ParentCommand as command:
            reply = Reply(command.args[0], for_parent=True)
        except GraphInterrupt as interrupt:
            raise GraphInterrupt(interrupts.with_ids(interrupt.args[0])) from None
        self._reply, returned = for_the_store(reply, self._graph_run.masked)
        return returned


def _is_traced(handlers: list[BaseCallbackHandler]) -> bool:
    """Whether any of them is told of a tool's start and end, which LangChain counts among an agent's events."""
    return not all(handler.ignore_agent for handler in handlers)
