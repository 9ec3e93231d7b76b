"""One transaction of a guard: it locks the thread, catches up with what others have done there, and writes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.calls import WHOLE, Caller, JournalEntry, SecretMasker, StepRecord, ThreadHistory
from cc2.runtime.gate import Event, refuse_undoing
from cc2.runtime.registry import AgentRevoked, AgentView, LruCache
from cc2.runtime.store import Key, ThreadErased, Transaction
from cc2.runtime.store.repositories import guards, runs, secrets, steps, threads
from cc2.runtime.store.repositories.erasing import erased_threads
from cc2.runtime.store.repositories.guards import ThreadHead
from cc2.runtime.store.repositories.registry import registry_state
from cc2.runtime.store.repositories.runs import GUARD

from ..claim import RunClaim
from ..dispatch import StepWrite, entry_write
from ..errors import RunCancelled, RunFailed, ThreadBusy
from ..leases import current_row, end_guard
from ..lifecycle import new_run_id, start_coalition, starting_event, starting_row
from ..pins import Pin
from ..stored import (
    caught_up,
    encrypt_thread,
    event_rows,
    find_step,
    input_as_json,
    passed_down,
    reads,
    recorded_key,
    require_tenant,
    secret_rows,
    thread_secrets,
    to_steps,
)
from ..teams import revisions_of
from .services import GuardIdentity, GuardServices, ThreadView

T = TypeVar("T")


class GuardJournal:
    """A guard's thread inside one write transaction. Until that ends, nobody else adds to the thread.

    `step` is the one that was asked for, if it exists. `claim` is there after `read` or `hold`.
    """

    claim: RunClaim

    def __init__(
        self, tx: Transaction, services: GuardServices, guard: GuardIdentity, views: LruCache[ThreadView], step_id: str
    ) -> None:
        self.tx, self.services, self.guard, self._views = tx, services, guard, views
        self.view: ThreadView | None = None
        threads.lock(tx, guard.thread)
        tx.lock(registry_state.LOCK, shared=True, queued=True)
        found = guards.step(tx, step_id) if step_id else lambda: None
        self.head = guards.head(tx, guard.thread, guard.live_name)
        if self.head is not None:
            require_tenant(guard.thread, self.head.tenant_id, guard.situation.tenant)
        self._key = self._key_in(self.head)
        self.step = None if (row := found()) is None else to_steps(tx, [row])[0]

    @classmethod
    def run(
        cls, services: GuardServices, guard: GuardIdentity, work: Callable[["GuardJournal"], T], step_id: str = ""
    ) -> T:
        """Does the work in a transaction of its own."""
        with services.turn_on(guard.thread) as views:
            with services.store.write() as tx:
                journal = cls(tx, services, guard, views, step_id)
                outcome = work(journal)
            # A view leaves the cache when it is used, and goes back only once all that it holds has been committed.
            if journal.view is not None:
                journal.view.history = journal.claim.history
                views.put(journal.claim.pin.key, journal.view)
        return outcome

    @property
    def caller(self) -> Caller:
        claim = self.claim
        return Caller(
            run_id=claim.run_id,
            thread_id=claim.thread_id,
            generation_id=claim.pin.generation_id,
            actor=claim.actor,
            situation=claim.situation,
            history=claim.history,
            masker=claim.masker,
            salt=claim.salt,
        )

    # Catching up

    def read(self, pin: Pin, run_id: str) -> None:
        """Brings the thread's history and secrets under that pin up to date, and writes nothing."""
        tx, guard, head = self.tx, self.guard, self.head
        assert head is not None
        length = 0 if head.last_position is None else head.last_position + 1
        view = self._views.take(pin.key)
        if view is None or view.history.overall.position > length:
            view = ThreadView(ThreadHistory(pin, thread=guard.thread), self._masker(pin, ()))
        if view.secret_count != head.secret_count:
            view.masker, view.secret_count = self._masker(pin, thread_secrets(tx, guard.thread)), head.secret_count
        history = view.history if view.history.overall.position == length else caught_up(tx, pin, view.history)
        view.masker.encrypted, self.view = self._key is not None, view
        self.claim = RunClaim(
            run_id=run_id,
            thread_id=guard.thread_id or (None if run_id == guard.thread else guard.thread),
            epoch=head.epoch,
            pin=pin,
            situation=guard.situation,
            event=None,
            history=history,
            masker=view.masker,
            key=self._key,
            salt=() if self._key is None else (self._key.salt,),
            last_step_number=head.last_step_number or 0,
        )

    def record_endings(self, *, but: str = "") -> None:
        """Adds to the history what has become of its open calls: those that are overdue, cut off or settled."""
        history = self.claim.history
        for call in guards.not_under_way(self.tx, history.overall.open_calls.keys() - {but}):
            if call.state == "unknown" and history.unknown.is_open(call.id):
                continue
            if call.state == "running":
                current_row(self.tx, call.run)
            if ending := history.ending(history.overall.open_calls[call.id], find_step(self.tx, call.id)):
                self.append([ending])

    # Opening the guard

    def hold(self) -> None:
        """Does as `read` does on the guard's own pin, and opens the guard in the store unless it is open."""
        tx, guard = self.tx, self.guard
        pin = self._pin()
        if self.head is None:
            threads.enter(tx, guard.thread, guard.situation.tenant)
            self._read_head()
        assert self.head is not None
        if (holder := self.head.holder) is not None and (row := current_row(tx, holder)).live_thread is not None:
            advice = "wait for it" if row.state in ("running", "cancelling") else "resume it"
            raise ThreadBusy(
                f"thread {guard.thread} is held by run {row.id} of {row.agent}, which is {row.state}; "
                f"a guard cannot share it, so {advice} or cancel it"
            )
        is_open = self.head.run is not None and self.head.generation == pin.generation
        self.read(pin, guard.run_id or (self.head.run if is_open else None) or new_run_id())
        self.record_endings()
        if not is_open:
            self._open()

    def _pin(self) -> Pin:
        tx, services, guard, agent = self.tx, self.services, self.guard, self.guard.agent
        if guard.run_id and guard.pin:
            return guard.pin
        if guard.run_id and self.head and self.head.run:
            return services.pins.at(tx, self.head.generation, runs.get(tx, self.head.run).kind, agent)
        try:
            generation, view = services.registry.admit(tx, agent)
        except AgentRevoked:
            if guard.run_id or services.registry.agent(tx, agent, services.registry.current(tx)) is None:
                raise
            # Each call is then denied, with a certificate.
            generation = services.registry.current(tx)
            return services.pins.at(tx, generation, "agent", agent)
        if not isinstance(view, AgentView) and not guard.run_id:
            raise BadInput(f"{agent} is a coalition, which keeps one revision to its end: use harness.guard for it")
        if not isinstance(view, AgentView) and view.plan.compose:
            raise BadInput(f"{agent} has a `compose`, so cc2 picks its steps: run it, or remove that line to guard it")
        return services.pins.of(tx, generation, view)

    def _open(self) -> None:
        tx, guard, claim, head = self.tx, self.guard, self.claim, self.head
        assert head is not None
        if guard.run_id and (row := runs.find(tx, guard.run_id, lock=True)):
            # Its lease ran out while its process was frozen, or it is the copy in a forked child.
            if row.state == "cancelled":
                raise RunCancelled(f"the guard {row.id} was {row.error}", row.id)
            if row.state not in ("abandoned", "completed"):
                raise RunFailed(f"the guard {row.id} is {row.state}: {row.error or 'it has been closed'}", row.id)
            guards.reopen(tx, row.id, guard.live_name, self.services.lease_until(guard))
        else:
            started = starting_event(tx, self.services.registry, claim.pin, guard.facts)
            state = claim.history.overall
            if started.facts and state.position:
                refuse_undoing(state, started)
            # To the rules, guards that overlap are one run. Opening another must not renew confidence, for one.
            if (team := claim.history.team) is not None:
                # A coalition's guard takes up the game that its thread holds.
                if started.facts and not team.has_moved:
                    self.append([started])
                team.require_follower()
            elif started.facts or (state.position and not guards.agents_of_others(tx, guard.thread, claim.run_id)):
                self.append([started])
            if head.run is not None and (earlier := runs.get(tx, head.run, lock=True)).live_thread is not None:
                end_guard(tx, earlier, "completed")
            self._insert_row()
            if team is not None:
                start_coalition(tx, claim)
                runs.set_members(tx, claim.run_id, revisions_of(team))
        if claim.pin.team is not None:
            self._require_every_move()
        head = self._read_head()
        claim.epoch, claim.last_step_number = head.epoch, head.last_step_number or 0

    def _require_every_move(self) -> None:
        """Moves are reported to one guard, so a coalition's would miss those of any other on its thread."""
        tx, guard, name = self.tx, self.guard, self.guard.agent
        if name in guards.agents_of_others(tx, guard.thread, self.claim.run_id):
            raise ThreadBusy(f"thread {guard.thread} has an open guard of {name}: share that one, or close it first")
        on_thread = [run.id for run in reads.runs(tx, thread_id=guard.thread, agent=name)] if guard.thread_id else []
        for run_id in {self.claim.run_id, *on_thread}:
            unapplied = (step for state in ("queued", "cancelled") for step in steps.in_state(tx, run_id, state))
            if any(step.kind == "move" for step in unapplied):
                raise Refused(f"{run_id} ended before it applied a move that was reported to it: use a new thread")

    def _insert_row(self) -> None:
        tx, guard, claim, now = self.tx, self.guard, self.claim, self.tx.now()
        pin, situation = claim.pin, claim.situation
        if pin.secret_inputs:
            self._encrypt()
            claim.masker.learn_input(input_as_json(situation.input, pin.secret_inputs))
            self.save_secrets(())
        claim.outer = passed_down(tx, guard.outer).passed_to(guard.own)
        worker = self.services.process_id if guard.run_id else None
        row = starting_row(claim, now, runtime=GUARD, worker=worker, lease_until=self.services.lease_until(guard))
        last = runs.last_certificate_on_thread(tx, guard.thread)
        runs.insert(tx, row._replace(thread_id=guard.thread_id, live_thread=guard.live_name, last_certificate=last))

    # Writing

    def append(self, events: Sequence[Event]) -> None:
        claim = self.claim
        threads.append_events(self.tx, event_rows(claim.thread, claim.history, events, claim.key))
        claim.history.advance(events)

    def save_secrets(self, values: Iterable[Any]) -> None:
        """Makes them the thread's, so that every process masks them from here on."""
        claim, masker = self.claim, self.claim.masker
        for value in values:
            masker.expect(value, [WHOLE])
        if masker.unsaved:
            assert self.view is not None
            self._encrypt()
            secrets.save_for_thread(self.tx, secret_rows(claim.thread, masker.unsaved, claim.key))
            self.view.secret_count += len(masker.unsaved)
            masker.unsaved.clear()

    def prepare(self, entry: JournalEntry, **fences: bool) -> StepWrite:
        """The write of an entry, which applies only while the guard is open. See `entry_write` for the fences."""
        assert self.head is not None
        until = self.services.lease_until(self.guard)
        return entry_write(self.claim, entry, self.head.last_certificate, self.services.store.now(), until, **fences)

    def apply(self, prepared: StepWrite) -> bool:
        if applied := prepared.write.apply_at_once(self.tx):
            self.claim.history.advance(prepared.entry.events)
        return applied

    def write(self, entry: JournalEntry) -> StepRecord:
        """Stores an entry that is no verdict on a call, of which one transaction may have several."""
        if not self.apply(prepared := self.prepare(entry, unless_revoked=False)):
            raise RunCancelled(f"the guard {self.claim.run_id} is no longer open", self.claim.run_id)
        self.claim.last_step_number = self._read_head().last_step_number or 0
        return prepared.step

    def own_step(self, call_id: str) -> StepRecord:
        """The step that was asked for, which must be of the guard's agent or coalition."""
        if self.head is None:
            erased_threads.refuse_if_erased(self.tx, self.guard.thread)
        if (step := self.step) is None or not is_own_step(self.tx, self.guard, step):
            raise no_such_call(self.guard, call_id)
        return step

    def _encrypt(self) -> None:
        claim = self.claim
        if claim.key is None:
            claim.key = self._key = encrypt_thread(self.tx, claim.thread, claim.situation.tenant)
            claim.salt, claim.masker.encrypted = (claim.key.salt,), True

    def _read_head(self) -> ThreadHead:
        head = self.head = guards.head(self.tx, self.guard.thread, self.guard.live_name)
        if head is None:
            # Entering a thread leaves it without a row only then.
            raise ThreadErased
        require_tenant(self.guard.thread, head.tenant_id, self.guard.situation.tenant)
        self._key = self._key_in(head)
        return head

    def _key_in(self, head: ThreadHead | None) -> Key | None:
        return None if head is None else recorded_key(self.tx, head.fingerprint)

    def _masker(self, pin: Pin, values: Iterable[Any]) -> SecretMasker:
        return SecretMasker(self.services.telemetry.redactor, values, pin.secret_inputs)


def is_own_step(tx: Transaction, guard: GuardIdentity, step: StepRecord) -> bool:
    return step.actor == guard.agent or runs.get(tx, step.run).agent == guard.agent


def no_such_call(guard: GuardIdentity, call_id: str) -> NotFound:
    return NotFound(f"{guard.agent} has made no call with the id {call_id} on thread {guard.thread}")
