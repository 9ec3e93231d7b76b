"""One tool call on its way through the boundary: judged, certified, run, and its outcome stored."""

import asyncio
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from cc2.compiler.model.plans import EMIT_EVENT

from ..composition.mount.view import MountedView
from ..gate.questions import ProposedCall
from ..gate.thread.events import CallStarted, Event
from ..runs.dispatch.questions import RunQuestions
from ..runs.errors import CallPaused, MoveObserved, RunFailed, RunStopped
from ..runs.lifecycle.acquire import LONGEST_NAME
from ..runs.lifecycle.journal import RunJournal
from ..runs.stored.records import StepRecord
from .cancellation import CancellableTask
from .completion import Completion, Completions, result_of
from .deadlines import Deadlines
from .decisions import CertifiedDecision, decide_outside_plan, judge
from .entries import JournalEntry
from .extensions.hooks import ToolOutcome, copy_containers
from .precheck import CheckedCall, Precheck, PrecheckDenied
from .repeats import is_answered_by_settling, on_repeating, repeated_by
from .requests import CallRequest, CallResult, CallStatus
from .timeouts import is_timeout_or_disconnect, says_timed_out
from .values.storable import blanked, bounded

DEFAULT_TIMEOUT_SECONDS = 600

# The call whose tool is running in this context, if any: a tool may wrap a graph that makes calls of its own.
ENCLOSING: ContextVar["GatedCall | None"] = ContextVar("cc2_enclosing_call", default=None)


class GatedCall(CancellableTask[CallResult]):
    """`turn` is held while a call is judged, and for as long as one that changes facts runs."""

    def __init__(
        self,
        ledger: RunJournal,
        turn: asyncio.Lock,
        deadlines: Deadlines,
        view: MountedView,
        call: CallRequest,
        kept: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self._ledger, self._turn, self._view, self._call, self._kept = ledger, turn, view, call, kept
        self._ticket, self._deadlines = ledger.ticket, deadlines
        self._actor = ledger.ticket.pin.actor(call.actor)
        self._changes_facts = self._actor.gate.changes_facts(call.tool)
        self._executing = self._expired = self._in_doubt = self._made_calls = False
        enclosing = self._enclosing = ENCLOSING.get()
        self.parent = enclosing if enclosing is not None and enclosing._ledger is ledger else None

    @property
    def nested(self) -> bool:
        return self.parent is not None and (self.parent._executing or self.parent.nested)

    @property
    def _is_coalition_step(self) -> bool:
        return self._ticket.pin.team is not None and self.parent is None

    def _borrows_turn(self) -> bool:
        parent = self.parent
        return parent is not None and ((parent._executing and parent._changes_facts) or parent._borrows_turn())

    async def run(self, step_id: str) -> CallResult:
        call, ledger, masks = self._call, self._ledger, self._ticket.masks
        step = await ledger.find(step_id)
        if step is None:
            names = {"call_id": masks.name(call.id)[:LONGEST_NAME], "tool": masks.name(call.tool)[:LONGEST_NAME]}
            step = ledger.new_step(step_id, kind="call", actor=call.actor, kept=self._kept, **names)
        elif step.holds_run or (step.state == "waiting" and not await is_answered_by_settling(ledger, step)):
            ledger.pause(step)
        elif step.state not in ("waiting", "approved", "interrupted"):
            return await self._replay(step)
        screen = Precheck(self._ticket, self._view, call, step)
        try:
            with self.interruptible():
                screened = await screen.run()
            if self._changes_facts and self._borrows_turn():
                raise PrecheckDenied("nesting", "it changes facts from inside another call that does", screened.shown)
        except PrecheckDenied as barred:
            ruling = decide_outside_plan(step.tool, barred.shown, gate=barred.gate, why=barred.why)
            async with ledger.writing:
                return result_of(await ledger.write(self._denial(step, barred.shown, ruling)))
        result = await self._judge_and_run(step, screened)
        if self._view.hooks and not self.is_cut:
            with self.interruptible():
                outcome = ToolOutcome(status=result.status, result=result.value, error=result.message or None)
                await self._view.hooks.after_tool(screen.as_hooks_see_it(screened.arguments, screened.policy), outcome)
        return result

    async def _replay(self, step: StepRecord) -> CallResult:
        self._ticket.masks.learn(self._call.arguments, self._actor.secret_arguments(step.tool))
        async with self._ledger.writing:
            if given_up := self._giving_up(step):
                step = await self._ledger.write(JournalEntry(step, {}, events=given_up))
        return result_of(step, replayed=True)

    async def _judge_and_run(self, step: StepRecord, screened: CheckedCall) -> CallResult:
        ledger = self._ledger
        if has_turn := not self._borrows_turn():
            with self.interruptible():
                await self._turn.acquire()
        try:
            async with ledger.writing:
                step = await self._decide_after_moves(step, screened)
            if step.state == "waiting":
                ledger.pause(step)
            if step.state == "denied":
                return result_of(step)
            if has_turn and not self._changes_facts:
                has_turn = False
                self._turn.release()
            ending = await self._execute(step, screened)
            async with ledger.writing:
                await ledger.end_call(ending.entry(self._ticket.history, self._call.actor))
            if ending.breach is not None:
                ledger.fail(ending.breach)
        finally:
            if has_turn:
                self._turn.release()
        if isinstance(ending.result, BaseException):
            raise ending.result
        return ending.result

    async def _decide_after_moves(self, step: StepRecord, screened: CheckedCall) -> StepRecord:
        """A coalition plans a new step afresh after a move. One that was interrupted is judged again after it."""
        while True:
            try:
                return await self._decide(step, screened)
            except MoveObserved:
                if step.id not in self._ticket.history.overall.open_calls:
                    raise
                await RunQuestions(self._ledger).next_move()

    async def _decide(self, step: StepRecord, screened: CheckedCall) -> StepRecord:
        ticket, shown, history = self._ticket, screened.shown, self._ticket.history
        same = screened.as_before
        approval = step.kept.get("approval") if same else None
        charged = same and step.id in history.overall.open_calls
        if charged:
            history = await self._ledger.read(history.without, step.id)
        state = history.of(self._call.actor)
        proposed = ProposedCall(self._call.tool, screened.form, ticket.situation)
        ruling = judge(self._actor, state, proposed, ticket.masks, approved=approval is not None, shown=shown)
        if ruling.outcome == "allow" and screened.asks and approval is None:
            ruling = decide_outside_plan(step.tool, shown, gate="approval", why=screened.asks, outcome="escalate")
        kept = {**step.kept, **screened.kept}
        kept.pop("approval", None)
        if secret := self._actor.secret_arguments(step.tool):
            kept["secret"] = secret
        repeated: list[StepRecord] = []
        if ruling.outcome != "deny" and (ticket.history.unknown or ticket.thread_id is None):
            capability, mounted = self._actor.gate.capability(step.tool), self._view.tools.get(step.tool)
            asked = step.but({"arguments": shown, "kept": kept})
            repeated = await repeated_by(self._ledger, asked, capability, mounted, planned=self._is_coalition_step)
            ruling = on_repeating(asked, ruling, repeated, ticket.masks, approved=approval is not None)
        events = [] if charged else self._giving_up(step)
        if ruling.outcome == "deny":
            entry = self._denial(step, shown, ruling)
        elif ruling.outcome == "escalate":
            details = {"rules": ruling.data["rules"]}
            if repeated:
                kept["repeats"] = [each.id for each in repeated]
                details["unknown_outcomes"] = [each.id for each in repeated if each.state == "unknown"]
            entry = JournalEntry(
                step, {"state": "waiting", "arguments": shown, "kept": kept, "details": details}, ruling, events
            )
        else:
            if approval is not None:
                kept["approval"], ruling = approval, ruling._replace(data={**ruling.data, "approval": approval})
            if not charged:
                could_change = self._actor.gate.capability(step.tool).changes if self._changes_facts else ()
                kept["before"] = {name: state.beliefs.get(name, state.facts.get(name)) for name in could_change}
                events.append(self._charge(step, proposed, screened.secrets))
            entry = JournalEntry(step, {"state": "running", "arguments": shown, "kept": kept}, ruling, events)

        def revoked(why: str) -> JournalEntry:
            return self._denial(step, shown, decide_outside_plan(step.tool, shown, gate="revocation", why=why))

        return await self._ledger.write(entry, if_revoked=revoked, unless_moved=self._is_coalition_step)

    def _charge(self, step: StepRecord, proposed: ProposedCall, secrets: list[str]) -> CallStarted:
        if secrets:
            proposed = replace(proposed, arguments=blanked(proposed.arguments, secrets.__contains__))
        start, masks = self._actor.gate.started(step.id, proposed), self._ticket.masks
        given = bounded(masks.judged(start.input))
        if (arguments := masks.judged(start.arguments)) is start.arguments and given is start.input:
            return start
        return replace(start, arguments=arguments or {}, input=given)

    def _denial(self, step: StepRecord, shown: Mapping[str, Any], ruling: CertifiedDecision) -> JournalEntry:
        changes = {"state": "denied", "arguments": shown, "kept": {**step.kept, "message": ruling.explanation}}
        return JournalEntry(step, changes | {"details": {"rules": ruling.data["rules"]}}, ruling, self._giving_up(step))

    def _giving_up(self, step: StepRecord) -> list[Event]:
        """Ends a call that had started and was interrupted. It stays charged, and its facts are in doubt."""
        history = self._ticket.history
        state = history.of(self._call.actor)
        if (start := state.open_calls.get(step.id)) is None or history.unknown.is_open(step.id):
            return []
        return [self._actor.gate.failed(state, start)]

    async def _execute(self, step: StepRecord, screened: CheckedCall) -> Completion:
        call, arguments = self._call, screened.arguments
        endings = Completions(self._ticket, self._actor, step, arguments)
        seconds = screened.policy.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
        control_flow: tuple[type[BaseException], ...] = (CallPaused, *call.passes)
        token, self._executing = ENCLOSING.set(self), True
        self._deadlines.add(self._expire, seconds)
        began = False
        try:
            with self.interruptible():
                began = True
                for outer in self._enclosing_calls():
                    outer._made_calls |= not self._actor.gate.capability(step.tool).repeatable
                value = await call.execute(copy_containers(arguments))
        except control_flow as passing:
            return endings.interrupted(passing, made_calls=self._made_calls)
        except (asyncio.CancelledError, Exception, SystemExit) as error:
            if not began:
                return endings.failed("cancelled", f"{step.tool} was cancelled before it began")
            status, message = self._failure(step.tool, error, seconds)
            if status == "failed" and not (self._in_doubt or is_timeout_or_disconnect(error)):
                return endings.failed(status, message)
            return self._unknown(endings, status, message)
        except BaseException as error:
            return endings.unknown("cancelled", f"{step.tool} was stopped by {type(error).__name__}")._replace(
                result=error
            )
        finally:
            self._deadlines.discard(self._expire)
            if self._expired:
                self.task.uncancel()
            self._executing = False
            ENCLOSING.reset(token)
        ending = endings.returned(None if step.tool == EMIT_EVENT else value)
        if ending.changes["state"] == "failed" and ending.breach is None:
            # The tool reported an error without raising one, as an MCP server does.
            message = ending.changes["sentence"]
            if self._in_doubt or says_timed_out(message):
                return self._unknown(endings, "failed", message)
        return ending

    def _unknown(self, endings: Completions, status: CallStatus, message: str) -> Completion:
        for outer in self._enclosing_calls():
            # Should that call fail in turn, its outcome is unknown too.
            outer._in_doubt = True
        return endings.unknown(status, message)

    def _failure(self, tool: str, error: BaseException, seconds: float) -> tuple[CallStatus, str]:
        # The run of an agent that the tool invoked may fail like anything else that it does.
        stopped = isinstance(error, RunStopped) and (
            error.run_id == self._ticket.run_id or not isinstance(error, RunFailed)
        )
        if self._expired and not self.is_cut and not stopped:
            return "timed_out", f"{tool} timed out after {seconds:g} s"
        if stopped or isinstance(error, asyncio.CancelledError):
            return "cancelled", f"{tool} was cancelled before it finished"
        return "failed", f"{tool} failed: {self._ticket.masks.error(error)}"

    def _enclosing_calls(self) -> Iterator["GatedCall"]:
        """Those whose tools this call is made from, in this run or another."""
        outer = self._enclosing
        while outer is not None:
            yield outer
            outer = outer._enclosing

    def _expire(self) -> None:
        self._expired = True
        self.task.cancel()
