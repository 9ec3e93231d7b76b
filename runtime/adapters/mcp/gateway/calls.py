"""One call through the gateway: a guard judges it, its server runs it, and the guard stores how it ended."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp import MCPError, types
from mcp.shared.dispatcher import ProgressFnT

from cc2.errors import Cc2Error, Refused
from cc2.runtime.access import active_key_by_id
from cc2.runtime.calls import ToolCancelled, ToolEnd, ToolRaised, ToolReturn, ToolTimedOut, dumps
from cc2.runtime.runs import GuardCore, GuardDecision, Guards, GuardTool
from cc2.runtime.store import Store

from ..connection import NoClearAnswer
from ..tools import McpTool, returned
from .clients import GatewayClient
from .upstreams import Upstreams

_LOG = logging.getLogger("cc2.mcp")
# A call that has waited for a person, or for longer than this, has its key checked again.
_KEY_SECONDS = 0.5


class ClientCall(NamedTuple):
    """A client's `tools/call`. `call_id` is one that the host has given, so that a retry runs nothing again."""

    client: GatewayClient
    tool: str
    arguments: Mapping[str, Any]
    call_id: str | None
    on_progress: ProgressFnT | None


class GatewayCalls:
    """The calls under way. `wait` is how long each may wait for a person, and `timeout` how long its tool may take."""

    def __init__(self, store: Store, guards: Guards, upstreams: Upstreams, *, wait: float, timeout: float) -> None:
        self._store, self._guards, self._upstreams, self._wait, self._timeout = store, guards, upstreams, wait, timeout
        self._tasks: set[asyncio.Task[types.CallToolResult | MCPError]] = set()

    async def answer(self, call: ClientCall) -> types.CallToolResult:
        """Raises only the server's own error. Whatever else keeps a call from running is a tool error."""
        # The SDK cancels a handler at every await, which would leave the outcome unstored. The task is cancelled once.
        self._tasks.add(task := asyncio.create_task(self._answer(call)))
        task.add_done_callback(self._tasks.discard)
        try:
            answer = await asyncio.shield(task)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if isinstance(answer, MCPError):
            raise answer
        return answer

    async def close(self) -> None:
        """Cancels the calls, and waits until each has stored that."""
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, call: ClientCall) -> types.CallToolResult | MCPError:
        try:
            guard = call.client.guard(self._guards)
            tool, decision = await self._judge(guard, call)
        except Cc2Error as error:
            return _tool_error(f"The call was not made: {error}")
        if decision.outcome != "allow":
            return _stored_answer(decision)
        end, answer = await self._run(tool, decision, call.on_progress)
        try:
            stored = await guard.acomplete(decision, end)
        except Cc2Error as error:
            _LOG.warning("the outcome of %s could not be stored: %s", decision.step, error)
            # An error in place of the result would invite the model to run the tool again.
            return answer or _tool_error(f"{tool.name} gave no result, and may have taken effect: {error}")
        if isinstance(answer, MCPError):
            return answer
        # An error that speaks of a timeout is stored as an unknown outcome, with only its text, masked.
        if answer and stored.state == "unknown" and answer.structured_content is None:
            return answer if str(returned(answer).value) in stored.message else _stored_answer(stored)
        return _stored_answer(stored)

    async def _judge(self, guard: GuardCore, call: ClientCall) -> tuple[McpTool, GuardDecision]:
        """It connects before each verdict, so that none grows stale or is spent on a server that is down."""
        came_at, waiting = time.monotonic(), None
        while True:
            tool, key_id = await self._upstreams.find(call.tool), call.client.key_id
            is_late = waiting or time.monotonic() - came_at > _KEY_SECONDS
            if key_id and is_late and not await self._store.alookup(active_key_by_id, key_id):
                raise Refused("its key is no longer in force")
            described = GuardTool(tool.name, tool.validate, tool.args_schema, self._timeout, run_by_cc2=True)
            decision = await guard.aauthorize(described, call.arguments, call_id=call.call_id)
            if decision.outcome != "escalate":
                return tool, decision
            if waiting != (waiting := decision.step):
                _LOG.info("%s. Answer with `cc2 approve %s` or `cc2 deny`.", decision.message, waiting)
            if (left := came_at + self._wait - time.monotonic()) <= 0:
                return tool, decision
            await guard.alook(decision.call_id, wait=left)

    async def _run(
        self, tool: McpTool, decision: GuardDecision, on_progress: ProgressFnT | None
    ) -> tuple[ToolEnd, types.CallToolResult | MCPError | None]:
        """How the tool ended, and its server's answer if there was one. It raises nothing, as each end is stored."""
        try:
            async with asyncio.timeout(self._timeout) as limit:
                result = await tool.send(decision.arguments, reconnect=False, progress_callback=on_progress)
        except asyncio.CancelledError:
            return ToolCancelled(started=True), None
        except Exception as error:
            own = error.answer if isinstance(error, NoClearAnswer) else error if isinstance(error, MCPError) else None
            return ToolTimedOut(self._timeout) if limit.expired() else ToolRaised(error), own
        # The newer protocol stamps each result with the name of the server, which for this client is the gateway.
        meta = {name: item for name, item in (result.meta or {}).items() if name != types.SERVER_INFO_META_KEY}
        result.meta = meta or None
        return _for_store(result), result


def _for_store(result: types.CallToolResult) -> ToolReturn:
    """`extra` is the whole result, unless that is only the text which rules read."""
    end, whole = returned(result), result.model_dump(mode="json", by_alias=True, exclude_none=True)
    said = {name: item for name, item in whole.items() if name not in ("resultType", "isError")}
    is_plain = not end.failed and said == {"content": [{"type": "text", "text": end.value}]}
    return ToolReturn(end.value, failed=end.failed, extra=None if is_plain else whole)


def _stored_answer(decision: GuardDecision) -> types.CallToolResult:
    """What the guard has for a call, in which secrets are masked."""
    if decision.outcome == "escalate":
        return _tool_error(
            f"{decision.message.removesuffix('.')}. It has not run yet. "
            f"Once a person has answered {decision.step}, make the same call again, with the same arguments."
        )
    if decision.outcome != "done" or (decision.error and decision.extra is None):
        return _tool_error(decision.message)
    if decision.extra is not None:
        result = types.CallToolResult.model_validate(decision.extra)
    else:
        text = decision.result if isinstance(decision.result, str) else dumps(decision.result)
        result = types.CallToolResult(content=[types.TextContent(text=text)])
    if decision.message and not decision.error:
        # How a reviewer edited the arguments.
        result.content.append(types.TextContent(text=decision.message))
    return result


def _tool_error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
