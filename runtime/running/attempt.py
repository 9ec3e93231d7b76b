"""One tool call on its way through the boundary: judged, certified, run, and its outcome stored."""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from cc2.compiler.model.plans import EMIT_EVENT

from ..composition.hooks import ToolOutcome, copied
from ..composition.view import MountedView
from ..gate.history import CallStarted, Event
from ..gate.questions import ProposedCall
from .calls import CallResult, ToolCall
from .deadlines import Deadlines
from .entries import Entry
from .errors import CallPaused, RunStopped
from .identity import stable_form
from .jobs import Job
from .keeping import bounded
from .ledger import Ledger
from .outcomes import Ending, Endings, result_of
from .records import Step
from .rulings import Ruling, judge, rule_outside_plan
from .screening import Barred, Screen, Screened
from .ticket import LONGEST_NAME

DEFAULT_TIMEOUT_SECONDS = 600

# The call whose tool is running in this context, if any: a tool may wrap a graph that makes calls of its own.
ENCLOSING: ContextVar["Attempt | None"] = ContextVar("cc2_enclosing_call", default=None)


class Attempt(Job[CallResult]):
    """`turn` is held while a call is judged, and for as long as one that changes facts runs."""

    def __init__(
        self,
        ledger: Ledger,
        turn: asyncio.Lock,
        deadlines: Deadlines,
        view: MountedView,
        call: ToolCall,
        kept: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self._ledger, self._turn, self._view, self._call, self._kept = ledger, turn, view, call, kept
        self._ticket, self._deadlines = ledger.ticket, deadlines
        self._actor = ledger.ticket.pin.actor(call.actor)
        self._changes_facts = self._actor.gate.changes_facts(call.tool)
        self._executing = self._expired = False
        enclosing = ENCLOSING.get()
        self.parent = enclosing if enclosing is not None and enclosing._ledger is ledger else None

    @property
    def nested(self) -> bool:
        return self.parent is not None and (self.parent._executing or self.parent.nested)

    def _borrows_turn(self) -> bool:
        parent = self.parent
        return parent is not None and ((parent._executing and parent._changes_facts) or parent._borrows_turn())

    async def run(self, step_id: str) -> CallResult:
        call, ledger, masks = self._call, self._ledger, self._ticket.masks
        step = await ledger.find(step_id)
        if step is None:
            names = {"call_id": masks.name(call.id)[:LONGEST_NAME], "tool": masks.name(call.tool)[:LONGEST_NAME]}
            step = ledger.new_step(step_id, kind="call", actor=call.actor, kept=self._kept, **names)
        elif step.open:
            ledger.pause(step)
        elif step.state not in ("approved", "interrupted"):
            return await self._replay(step)
        screen = Screen(self._ticket, self._view, call, step)
        try:
            with self.interruptible():
                screened = await screen.run()
            if self._changes_facts and self._borrows_turn():
                raise Barred("nesting", "it changes facts from inside another call that does", screened.shown)
        except Barred as barred:
            ruling = rule_outside_plan(step.tool, barred.shown, gate=barred.gate, why=barred.why)
            async with ledger.writing:
                return result_of(await ledger.write(self._denial(step, barred.shown, ruling)))
        result = await self._judge_and_run(step, screened)
        if self._view.hooks and not self.is_cut:
            with self.interruptible():
                outcome = ToolOutcome(status=result.status, result=result.value, error=result.message or None)
                await self._view.hooks.after_tool(screen.as_hooks_see_it(screened.arguments, screened.policy), outcome)
        return result

    async def _replay(self, step: Step) -> CallResult:
        self._ticket.masks.learn(self._call.arguments, self._actor.secret_arguments(step.tool))
        async with self._ledger.writing:
            if given_up := self._giving_up(step):
                step = await self._ledger.write(Entry(step, {}, events=given_up))
        return result_of(step, replayed=True)

    async def _judge_and_run(self, step: Step, screened: Screened) -> CallResult:
        ledger = self._ledger
        if has_turn := not self._borrows_turn():
            with self.interruptible():
                await self._turn.acquire()
        try:
            async with ledger.writing:
                step = await self._decide(step, screened)
            if step.state == "waiting":
                ledger.pause(step)
            if step.state == "denied":
                return result_of(step)
            if has_turn and not self._changes_facts:
                has_turn = False
                self._turn.release()
            ending = await self._execute(step, screened)
            async with ledger.writing:
                await ledger.end_call(ending.entry(self._ticket.history.of(self._call.actor)))
            if ending.breach is not None:
                ledger.fail(ending.breach)
        finally:
            if has_turn:
                self._turn.release()
        if isinstance(ending.result, BaseException):
            raise ending.result
        return ending.result

    async def _decide(self, step: Step, screened: Screened) -> Step:
        ticket, shown, history = self._ticket, screened.shown, self._ticket.history
        same = step.version > 0 and _as_before(step, shown)
        approval = step.kept.get("approval") if same else None
        charged = same and step.id in history.overall.open_calls
        if charged:
            history = await self._ledger.read(history.without, step.id)
        state = history.of(self._call.actor)
        proposed = ProposedCall(self._call.tool, screened.arguments, ticket.situation)
        ruling = judge(self._actor, state, proposed, ticket.masks, approved=approval is not None, shown=shown)
        if ruling.outcome == "allow" and screened.asks and approval is None:
            ruling = rule_outside_plan(step.tool, shown, gate="approval", why=screened.asks, outcome="escalate")
        kept = {**step.kept, "defaults": screened.defaults}
        kept.pop("approval", None)
        if secret := self._actor.secret_arguments(step.tool):
            kept["secret"] = secret
        events = [] if charged else self._giving_up(step)
        if ruling.outcome == "deny":
            entry = self._denial(step, shown, ruling)
        elif ruling.outcome == "escalate":
            details = {"rules": ruling.data["rules"]}
            entry = Entry(
                step, {"state": "waiting", "arguments": shown, "kept": kept, "details": details}, ruling, events
            )
        else:
            if approval is not None:
                kept["approval"], ruling = approval, ruling._replace(data={**ruling.data, "approval": approval})
            if not charged:
                could_change = self._actor.gate.capability(step.tool).changes if self._changes_facts else ()
                kept["before"] = {name: state.beliefs.get(name, state.facts.get(name)) for name in could_change}
                events.append(self._charge(step, proposed))
            entry = Entry(step, {"state": "running", "arguments": shown, "kept": kept}, ruling, events)

        def revoked(why: str) -> Entry:
            return self._denial(step, shown, rule_outside_plan(step.tool, shown, gate="revocation", why=why))

        return await self._ledger.write(entry, if_revoked=revoked)

    def _charge(self, step: Step, proposed: ProposedCall) -> CallStarted:
        start, masks = self._actor.gate.started(step.id, proposed), self._ticket.masks
        given = bounded(masks.judged(start.input))
        if (arguments := masks.judged(start.arguments)) is start.arguments and given is start.input:
            return start
        return replace(start, arguments=arguments or {}, input=given)

    def _denial(self, step: Step, shown: Mapping[str, Any], ruling: Ruling) -> Entry:
        changes = {"state": "denied", "arguments": shown, "kept": {**step.kept, "message": ruling.explanation}}
        return Entry(step, changes | {"details": {"rules": ruling.data["rules"]}}, ruling, self._giving_up(step))

    def _giving_up(self, step: Step) -> list[Event]:
        """Ends a call that had started and was interrupted. It stays charged, and its facts are in doubt."""
        state = self._ticket.history.of(self._call.actor)
        start = state.open_calls.get(step.id)
        return [] if start is None else [self._actor.gate.failed(state, start)]

    async def _execute(self, step: Step, screened: Screened) -> Ending:
        call, arguments = self._call, screened.arguments
        endings = Endings(self._ticket, self._actor, step, arguments)
        seconds = screened.policy.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
        control_flow: tuple[type[BaseException], ...] = (CallPaused, *call.passes)
        token, self._executing = ENCLOSING.set(self), True
        self._deadlines.add(self._expire, seconds)
        try:
            with self.interruptible():
                value = await call.execute(copied(arguments))
        except control_flow as passing:
            return endings.interrupted(passing)
        except (asyncio.CancelledError, Exception, SystemExit) as error:
            if self._expired and not self.is_cut and not isinstance(error, RunStopped):
                return endings.failed("timed_out", f"{step.tool} timed out after {seconds:g} s")
            if isinstance(error, asyncio.CancelledError | RunStopped):
                return endings.failed("cancelled", f"{step.tool} was cancelled before it finished")
            return endings.failed("failed", f"{step.tool} failed: {self._ticket.masks.error(error)}")
        except BaseException as error:
            return endings.failed("failed", f"{step.tool} failed: {type(error).__name__}")._replace(result=error)
        finally:
            self._deadlines.discard(self._expire)
            if self._expired:
                self.task.uncancel()
            self._executing = False
            ENCLOSING.reset(token)
        return endings.returned(None if step.tool == EMIT_EVENT else value)

    def _expire(self) -> None:
        self._expired = True
        self.task.cancel()


def _as_before(step: Step, shown: Mapping[str, Any]) -> bool:
    """An argument that the reviewer left out may come back, as long as it is as they saw it."""
    restored = {name: item for name, item in step.kept.get("left_out", {}).items() if name in shown}
    return bool(stable_form(restored | dict(step.arguments)) == stable_form(shown))
