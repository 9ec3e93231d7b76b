"""What a thread's user and agents wrote, as people may be shown it: without any secret that the thread has by now."""

from collections.abc import Mapping
from dataclasses import replace

from cc2.compiler.semantics import WITHHELD

from ..calls import SecretMasker, StepRecord
from ..gate import Said
from ..observability import MASK, Redactor
from ..store import KeyUnavailable, Transaction
from ..store.repositories import thread_entries
from .contract import AgentResult
from .said import said_in
from .stored import Run, decode_event, find_step, reads, thread_key, thread_secrets


class ThreadReader:
    """Reads one thread for display.

    A thread is `locked` if it is encrypted and this process lacks the key. Its secrets are then unknown, so every
    message, input and result is None, even one that was stored in clear before the first secret came.
    """

    def __init__(self, tx: Transaction, thread: str) -> None:
        self._tx, self.thread = tx, thread
        self._runs: dict[str, Run] = {}
        try:
            self.encrypted, self.locked = thread_key(tx, thread) is not None, False
        except KeyUnavailable:
            self.encrypted = self.locked = True
        self._masker = SecretMasker(Redactor(), () if self.locked else thread_secrets(tx, thread))

    def run(self, run_id: str) -> Run:
        if run_id not in self._runs:
            run = reads.run(self._tx, run_id)
            given, output = (None, None) if self.locked else map(self._masker.shown, (run.input, run.output))
            self._runs[run_id] = replace(run, input=given, output=output)
        return self._runs[run_id]

    def step(self, step_id: str) -> StepRecord:
        step = find_step(self._tx, step_id)
        assert step is not None
        return replace(step, result=None if self.locked else self._masker.shown(step.result))

    def said(self, positions: list[int]) -> Mapping[int, str | None]:
        """The user's messages at these positions. A part that was not kept, such as a secret, is a mask."""
        if self.locked:
            return dict.fromkeys(positions)
        events = {
            row.position: decode_event(self._tx, row)
            for row in thread_entries.messages(self._tx, self.thread, positions)
        }
        return {position: self._text(event) for position, event in events.items() if isinstance(event, Said)}

    def said_in_input(self, run: Run) -> list[str]:
        """The messages in a run's input, unless the thread recorded them, as a named one does in this release."""
        texts = [] if run.is_guard else [self._text(event) for event in said_in(run.input, self._masker)]
        until = run.ended_at or self._tx.now()
        is_recorded = texts and thread_entries.has_message(self._tx, self.thread, since=run.started_at, until=until)
        return [] if is_recorded else texts

    @staticmethod
    def reply(run: Run) -> str | None:
        """The last thing that a chat's agent said in the run."""
        return AgentResult(output=run.output).text if isinstance(run.output, Mapping) else None

    def _text(self, event: Said) -> str:
        return MASK if event.text is WITHHELD else str(self._masker.shown(event.text))
