"""Steps 3 and 4 of a guard's call: one transaction finds the call, has the gate judge it, and stores the verdict."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from cc2.runtime.calls import (
    LONGEST_NAME,
    CheckedCall,
    JournalEntry,
    Moment,
    NeedsStore,
    PrecheckDenied,
    StepNotes,
    StepRecord,
    StoredArguments,
    ThreadHistory,
    answers_a_repeat,
    calls_in_doubt,
    could_repeat,
    denial_outside_plan,
    repeats_among,
    request_digest,
    stable_form,
    step_id,
    verdict_entry,
)
from cc2.runtime.observability import Redactor
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import requesters, runs, snapshots, steps

from ..dispatch import StepWrite, calls_begun
from ..leases import expire_steps
from ..past import KeyLocks, RunPast, StartOver, StoredCalls
from ..pins import Pin
from ..stored import column_value, due_snapshot, find_step, find_steps, passed_down, save_step, to_steps
from .checking import AskedCall, PendingCall, PrecheckedCall
from .decisions import CallIdReused, GuardDecision, decision_on
from .journal import GuardJournal
from .retries import equal_call
from .services import GuardIdentity
from .teams import catch_up


def step_of(guard: GuardIdentity, call_id: str) -> str:
    """The id of the step of the thread's call with that id."""
    return step_id("guard", guard.thread, call_id)


def new_call(guard: GuardIdentity, asked: AskedCall, pin: Pin, known: Redactor) -> PendingCall:
    """The call as one that the thread has not had."""
    call_id, tool = (known.text(name)[:LONGEST_NAME] for name in (asked.call_id, asked.tool.name))
    identity, revision = step_of(guard, asked.call_id), pin.revision or ""
    step = StepRecord(id=identity, run="", kind="call", actor=pin.name, call_id=call_id, tool=tool, revision=revision)
    return PendingCall(step if asked.has_id else replace(step, notes=StepNotes(without_id=True)), pin)


def still_waits(tx: Transaction, step: StepRecord) -> bool:
    """Whether asking for the call again would only give the same escalation."""
    return step.state == "waiting" and not answers_a_repeat(find_steps(tx, step.unknown_outcomes))


class VerdictTransaction:
    """One attempt at a verdict. `checked` is the call as it was last checked, if it has been."""

    def __init__(
        self, journal: GuardJournal, asked: AskedCall, checked: PrecheckedCall | None, locks: KeyLocks
    ) -> None:
        self._journal, self._tx, self._guard = journal, journal.tx, journal.guard
        self._asked, self._checked, self._locks = asked, checked, locks

    def decide(self) -> GuardDecision | PendingCall | StepWrite | StartOver:
        """The answer that the store already has, or the write of a new one.

        It gives a `PendingCall` if the call has not been checked as it now stands, on the guard's present pin.
        """
        journal, checked = self._journal, self._checked
        question = catch_up(journal)
        claim, asked = journal.claim, self._asked
        equal = None if asked.has_id else equal_call(journal, self._fingerprints(), asked.at)
        step = self._as_it_stands(self._step_with_id() if equal is None else equal.step)
        if step is not None and (step.state not in ("waiting", "approved") or still_waits(self._tx, step)):
            if step.state in ("refused", "denied") and step.notes.answer_owed:
                save_step(self._tx, step.changed(self._tx.now(), notes=step.notes._replace(answer_owed=False)))
            return decision_on(step)
        if step is None:
            pending = new_call(self._guard, self._asked, claim.pin, journal.services.telemetry.redactor)
        else:
            pending = PendingCall(replace(step, revision=claim.pin.revision or ""), claim.pin, claim.masker.secrets)
        if equal is not None and equal.too_early:
            return pending._replace(too_early=True)
        pending = self._with_member(pending)
        if checked is None or _version_of(checked.pending) != _version_of(pending):
            return pending
        journal.save_secrets(checked.secrets)
        step = pending.step
        # A call belongs to its thread, and is listed under the guard that last judged it.
        if step.run != claim.run_id:
            step = replace(step, run=claim.run_id, number=claim.last_step_number + 1)
        if isinstance(call := checked.outcome, PrecheckDenied):
            return self._deny(step, self._masked(call.stored), call.gate, claim.masker.text(call.why))
        if question is not None:
            why = f"{claim.pin.name} waits for a person to answer {question.id}: {question.sentence}"
            return self._deny(step, self._masked(call.stored), "question", why)
        checks = journal.services.plugin_checks(self._tx, claim.pin.generation, step.actor)
        if lacking := checks.why_not_without(checked.mounted):
            return self._deny(step, self._masked(call.stored), "policy", lacking)
        if step.tool in checks.need_approval and call.needs_approval is None:
            return self._judge(step, replace(call, needs_approval=f"every call of {step.tool} needs approval"))
        return self._judge(step, call)

    def _with_member(self, pending: PendingCall) -> PendingCall:
        """In a coalition, a new call is its task's owner's."""
        claim, step = self._journal.claim, pending.step
        if (team := claim.history.team) is None:
            return pending
        name = step.actor if step.version else self._asked.member or team.gates.caller_of(self._asked.tool.name)
        if name not in claim.pin.visible_tools:
            view = self._journal.services.registry.agent(self._tx, name, claim.pin.generation)
            claim.pin.visible_tools[name] = view.visible_tools if view else frozenset()
        member = claim.actor(name)
        return pending._replace(step=replace(step, actor=name, revision=member.gate.plan.revision), member=member)

    # Finding the call

    def _step_with_id(self) -> StepRecord | None:
        guard, asked = self._guard, self._asked
        if (step := self._journal.step) is not None and step.notes.fingerprint not in self._fingerprints():
            other = "agent" if step.actor != guard.agent else "tool" if step.tool != asked.tool.name else ""
            raise self._reused(step, f"another {other}" if other else "other arguments")
        return step

    def _as_it_stands(self, step: StepRecord | None) -> StepRecord | None:
        tx, guard = self._tx, self._guard
        if step is None:
            return None
        if step.state in ("waiting", "approved", "refused"):
            # Whoever answers or withdraws a step locks its run's row first.
            row_of_guard = runs.get(tx, step.run, lock=True)
            if row_of_guard.user_id != guard.situation.user and step.state != "refused":
                raise self._reused(step, "another user")
            if step.expires_at is not None:
                expire_steps(tx, row_of_guard)
        # Opening the guard may have cut it off.
        return find_step(tx, step.id)

    def _fingerprints(self) -> list[str]:
        """The call's fingerprint, and on an encrypted thread also the one that it had before that was encrypted."""
        salts = dict.fromkeys([self._journal.claim.salt, ()])
        return [step_id(*self._identity, *salt).removeprefix("call_") for salt in salts]

    @cached_property
    def _identity(self) -> list[object]:
        return [self._guard.thread, self._guard.agent, self._asked.tool.name, stable_form(self._asked.arguments)]

    def _reused(self, step: StepRecord, difference: str) -> CallIdReused:
        return CallIdReused(
            f"thread {self._guard.thread} already has a call with the id {step.call_id} and {difference}; "
            "give each call an id of its own"
        )

    # Judging it

    def _judge(self, step: StepRecord, call: CheckedCall) -> StepWrite | StartOver:
        journal, tx, claim, caller = self._journal, self._tx, self._journal.claim, self._journal.caller
        assert journal.view is not None
        defaults = {name: item for name, item in call.notes.defaults.items() if claim.masker.shown(item) == item}
        digest = request_digest(caller, step.tool, call.request.arguments, call.request.actor)
        notes = call.notes._replace(request_digest=digest, defaults=defaults)
        call = replace(call, stored=self._masked(call.stored), notes=notes)
        repeated = self._repeated(step, call) if could_repeat(caller, call) else []
        state = claim.history.before_call(call.request.actor, step.tool)
        indexes, indexed = call.actor.gate.tracked.indexes, journal.view.indexed
        snapshot = due_snapshot(claim.pin, claim.history, claim.key)
        # A process that starts from the snapshot should find the thread's indexes up to date.
        behind = [each for each in indexes if not each.across] if snapshot else []

        def prepare(moment: Moment, *, unless_indexed: bool) -> StepWrite:
            entry = verdict_entry(caller, step, call, moment.reading(state), moment.now, repeated)
            return journal.prepare(self._noted(entry), unless_revoked=True, unless_indexed=unless_indexed)

        def judge_in_store(tx: Transaction, calls: StoredCalls, moment: Moment) -> StepWrite | None:
            calls.update_thread_indexes(behind)
            prepared = prepare(moment, unless_indexed=False)
            begun = calls_begun(claim, prepared.entry)
            shared = [index for each in begun for index in calls.lock_for(each)]
            if not journal.apply(prepared):
                return None
            for index in shared:
                index.add(tx, begun)
                indexed.add(step.tool)
            return prepared

        past = RunPast(journal.services.store, claim)
        stored: StepWrite | StartOver | None = None
        if not (behind or step.tool in indexed or any(each.across and each.covers(step.tool) for each in indexes)):
            with suppress(NeedsStore):
                prepared = prepare(past.in_memory(), unless_indexed=True)
                stored = prepared if journal.apply(prepared) else None
        if stored is None:
            stored = past.attempt(tx, judge_in_store, self._locks, step.actor, step.tool)
        if stored is None:
            revoked = journal.services.registry.revocation(tx, step.actor, step.tool)
            return StartOver() if revoked is None else self._deny(step, call.stored, "revocation", revoked.sentence)
        if isinstance(stored, StepWrite) and stored.step.state == "waiting" and self._asked.inside.thread:
            requesters.add(tx, runs.get(tx, claim.run_id, lock=True), passed_down(tx, self._asked.inside).requesters)
        if snapshot and isinstance(stored, StepWrite):
            snapshots.save(tx, snapshot)
            claim.history.snapshot_position = snapshot.position
            if call.actor.gate.tracked.reads_past:
                # From here on the past is read from the store, so that memory does not grow with the thread.
                claim.history = ThreadHistory.from_snapshot(claim.pin, claim.thread, column_value(tx, snapshot.state))
                claim.history.advance(stored.entry.events)
        return stored

    def _repeated(self, step: StepRecord, call: CheckedCall) -> list[StepRecord]:
        tx, caller, situation = self._tx, self._journal.caller, self._guard.situation
        owner = step.actor, situation.tenant, situation.user
        elsewhere = [] if caller.thread_id else to_steps(tx, steps.open_without_thread(tx, "unknown", *owner))
        in_doubt = find_steps(tx, calls_in_doubt(caller, step, elsewhere))
        return repeats_among(caller, step, call, in_doubt, is_coalition_step=caller.history.team is not None)

    def _deny(self, step: StepRecord, stored: StoredArguments, gate: str, why: str) -> StepWrite | StartOver:
        """Starts over if the guard has just been cancelled or abandoned, which the next attempt finds."""
        assert self._checked is not None
        entry = denial_outside_plan(self._journal.caller, self._checked.request, step, stored, gate, why)
        prepared = self._journal.prepare(self._noted(entry), unless_revoked=False)
        return prepared if self._journal.apply(prepared) else StartOver()

    def _noted(self, entry: JournalEntry) -> JournalEntry:
        """The entry with the notes by which any process can find the call again."""
        assert self._checked is not None
        state, call = entry.changes["state"], self._checked.outcome
        has_effect = isinstance(call, CheckedCall) and not call.capability.repeatable
        may_be_retried = has_effect and self._asked.tool.run_by_cc2 and entry.step.notes.without_id
        notes = entry.changes["notes"]._replace(
            fingerprint=self._fingerprints()[0],
            due_at=self._journal.services.store.now() + self._checked.timeout if state == "running" else None,
            answer_owed=state == "waiting",
            runner=self._journal.services.process_id if state == "running" and may_be_retried else None,
        )
        return entry._replace(changes={**entry.changes, "notes": notes})

    def _masked(self, stored: StoredArguments) -> StoredArguments:
        """The checks knew the call's own secrets, and not yet all of the thread's."""
        claim = self._journal.claim
        return stored if claim.key is None else StoredArguments(claim.masker.shown(stored))


def _version_of(pending: PendingCall) -> tuple[object, ...]:
    return pending.step.id, pending.step.version, pending.pin.key, pending.pin.generation, pending.member
