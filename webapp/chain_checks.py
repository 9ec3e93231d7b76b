"""Verifies the chain for its page: a short one at once, and a long one in the background when someone asks."""

import threading
import time
from dataclasses import dataclass, replace

from cc2.errors import StoreError
from cc2.runtime.store import Store, chain, verification

# The longest chain that the page hashes whole, and how much it hashes of a longer one.
SHORT_CHAIN, NEWEST = 10_000, 500


@dataclass(frozen=True, slots=True)
class WholeCheck:
    """A verification of the whole chain. It is under way until it has a `result` or a `failure`."""

    started_at: float
    checked: int = 0
    result: verification.Verification | None = None
    failure: str | None = None

    @property
    def running(self) -> bool:
        return self.result is None and self.failure is None


@dataclass(frozen=True, slots=True)
class ChainView:
    """`now` has just been hashed: all `length` certificates, or the newest. `whole` is the last full check."""

    length: int
    now: verification.Verification
    is_whole: bool
    whole: WholeCheck | None


class ChainChecks:
    """Runs one verification of the whole chain at a time, and remembers the last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._starting = threading.Lock()
        self._last: WholeCheck | None = None

    def view(self) -> ChainView:
        with self._store.read() as tx:
            state = chain.state(tx)
        length = state.length + state.unsealed
        if length <= SHORT_CHAIN or state.length <= NEWEST:
            return ChainView(length, verification.verify(self._store), True, None)
        return ChainView(length, verification.verify(self._store, after=state.length - NEWEST), False, self._last)

    def start(self) -> None:
        with self._starting:
            if self._last is None or not self._last.running:
                self._last = WholeCheck(time.time())
                threading.Thread(target=self._verify, args=(self._last,), name="cc2-verify", daemon=True).start()

    def _verify(self, check: WholeCheck) -> None:
        def note(checked: int) -> None:
            self._last = replace(check, checked=checked)

        ended = replace(check, failure="the server's log says why")
        try:
            ended = replace(check, result=verification.verify(self._store, progress=note))
        except StoreError as error:
            ended = replace(check, failure=str(error))
        finally:
            self._last = ended
