"""Commits the transaction that claims a run, and finds out what became of it if the answer is lost."""

import secrets
import time

from cc2.errors import StoreError
from cc2.runtime.store import CommitUnanswered, Transaction
from cc2.runtime.store.repositories import runs

from ..claim import RunClaim
from ..errors import RunLost, StartUnconfirmed
from ..services import RunServices
from .acquire import ClaimedRun
from .idempotency import Acquire, EarlierRun

ATTEMPTS = 3
FIND_OUT_SECONDS = 15


async def commit_claim(services: RunServices, acquire: Acquire) -> ClaimedRun | EarlierRun:
    """Any error but `StartUnconfirmed` and `RunLost` means that no run was started or resumed."""
    for _ in range(ATTEMPTS):
        if (outcome := await _Attempt(services, acquire).commit()) is not None:
            return outcome
    raise StoreError(f"the store {services.store.name} dropped {ATTEMPTS} commits in a row, so no run was started")


class _Attempt:
    """One transaction that claims a run. It holds a lock of its own, by which it can be found and ended."""

    _outcome: ClaimedRun | EarlierRun

    def __init__(self, services: RunServices, acquire: Acquire) -> None:
        self._services, self._acquire = services, acquire
        self._lock = f"claim {secrets.token_hex(8)}"

    async def commit(self) -> ClaimedRun | EarlierRun | None:
        """None if it was not stored, and never will be."""
        services = self._services
        if services.store.kind != "postgresql":
            return await services.store.awrite(self._acquire)
        try:
            return await services.store.awrite(self._claim)
        except CommitUnanswered:
            if isinstance(self._outcome, EarlierRun):
                return self._outcome
        claim, _ = self._outcome
        try:
            return await services.heartbeat.retry(
                lambda _: services.store.awrite(self._find_out, claim), until=time.monotonic() + FIND_OUT_SECONDS
            )
        except StoreError as error:
            raise StartUnconfirmed(str(error), claim.run_id) from None

    def _claim(self, tx: Transaction) -> ClaimedRun | EarlierRun:
        tx.lock(self._lock, queued=True)
        self._outcome = self._acquire(tx)
        if not isinstance(self._outcome, EarlierRun):
            # While the run's row is locked, so that these are in the order in which the database saw them.
            self._services.last_claims[self._outcome[0].run_id] = self
        return self._outcome

    def _find_out(self, tx: Transaction, claim: RunClaim) -> ClaimedRun | EarlierRun | None:
        services, run_id = self._services, claim.run_id
        # The commit may still be on its way, and must not land after it has been looked for.
        tx.seize_lock(self._lock)
        row = runs.find(tx, run_id, lock=True)
        if row is None or row.epoch < claim.epoch:
            return None
        if row.epoch > claim.epoch:
            if claim.resumed_from is None:
                return EarlierRun(run_id, claim.request_key)
            raise RunLost(f"run {run_id} changed hands while this worker was cut off from the store", run_id)
        # Another resume, from this process or any other, would have given the run the same epoch.
        if row.worker != services.composer.worker_id or services.last_claims.get(run_id) is not self:
            return None
        runs.renew_leases(tx, [(run_id, claim.epoch)], services.heartbeat.deadline())
        return self._outcome
