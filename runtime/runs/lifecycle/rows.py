"""The row with which a run or a guard starts."""

from cc2.runtime.store.repositories import requesters
from cc2.runtime.store.repositories.runs import RunRow

from ..claim import RunClaim
from ..stored import stored_input


def starting_row(
    claim: RunClaim, now: float, *, runtime: str, graph_version: str = "", worker: str | None, lease_until: float | None
) -> RunRow:
    pin, situation = claim.pin, claim.situation
    input_text, input_whole = stored_input(situation.input, claim.masker, claim.key)
    return RunRow(
        id=claim.run_id,
        thread_id=claim.thread_id,
        live_thread=claim.thread,
        kind=pin.kind,
        agent=pin.name,
        revision=pin.revision or "",
        generation=pin.generation,
        runtime=runtime,
        graph_version=graph_version,
        behavior=situation.behavior,
        event=claim.event,
        state="running",
        ready=False,
        worker=worker,
        epoch=1,
        lease_until=lease_until,
        user_id=situation.user,
        tenant_id=situation.tenant,
        last_certificate=None,
        started_at=now,
        updated_at=now,
        ended_at=None,
        error=None,
        input_whole=input_whole,
        input=input_text,
        output="null",
        outer_user=claim.outer.user,
        outer_tenant=claim.outer.tenant,
        outer_thread=claim.outer.thread,
        requesters=requesters.as_column(claim.outer.requesters, situation.user),
    )
