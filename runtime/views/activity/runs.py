"""Runs: the list, one run in full, and the revisions that live runs pin."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from cc2.errors import BadInput
from cc2.runtime.calls import StepRecord
from cc2.runtime.registry import Registry, RevisedKind, Revocation, bindings, revocations
from cc2.runtime.runs import Run, inbox, reads
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import reports, shown_names

from ..paging import PAGE_SIZE, Page, paged
from ..periods import period

_STEPS_A_PAGE = 100


class StepTree(NamedTuple):
    """A step and, if it delegates, the steps of its callee."""

    step: StepRecord
    under: list["StepTree"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunDetail:
    """A run with its steps and facts.

    `live_revision` is what a new run would get, and None once the agent is retired. `on_old_plan` says that a live
    run has that revision, under scopes, facts, callees or members that have changed since.
    `unsettled` are the calls of unknown outcome that a person should settle before it is resumed.
    """

    run: Run
    steps: Page[StepRecord]
    facts: dict[str, bool | None]
    live_revision: str | None
    unsettled: list[StepRecord]
    on_old_plan: bool
    revoked: list[Revocation]

    @property
    def tree(self) -> list[StepTree]:
        """The page's steps, each under the call that delegated it. One whose call is on another page is at the top."""
        trees = {step.id: StepTree(step, []) for step in self.steps.items}
        top: list[StepTree] = []
        for tree in trees.values():
            parent = trees.get(tree.step.parent or "")
            (top if parent is None else parent.under).append(tree)
        return top


def listing(
    tx: Transaction,
    *,
    agent: str | None = None,
    revision: str | None = None,
    run: str | None = None,
    thread_id: str | None = None,
    user: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int = PAGE_SIZE,
    **wanted: Any,
) -> Page[Run]:
    """Takes names and times as pages show them. `wanted` holds the other filters of `reads.runs`."""
    wanted["agent"], wanted["revision"] = shown_names.pin(tx, agent, revision)
    wanted["since"], wanted["until"] = period(since, until)
    if run is not None:
        wanted["ids"] = shown_names.run_ids(tx, run)
    if thread_id is not None and thread_id.endswith("…"):
        wanted["thread_start"], thread_id = thread_id.removesuffix("…"), None
    if user is not None:
        wanted["user_ids"] = {user, unicodedata.normalize("NFC", user), unicodedata.normalize("NFD", user)}
    return paged(reads.runs(tx, thread_id=thread_id, limit=limit + 1, **wanted), limit, lambda each: each.id)


def whole_id(tx: Transaction, text: str) -> str:
    """The id of the run that is shown in short as this text."""
    first, *others = shown_names.run_ids(tx, text)
    if others:
        raise BadInput(f"{text} could mean any of {', '.join([first, *others])}")
    return first


def detail(tx: Transaction, registry: Registry, run_id: str, *, after: int | None = None) -> RunDetail:
    run = reads.run(tx, run_id)
    current = registry.current(tx)
    live = bindings.at(tx, run.kind, run.agent, current)
    generations = {run.generation, current} if run.live and live and live.revision == run.revision else set()
    steps = reads.steps(tx, run_id, after=after, limit=_STEPS_A_PAGE + 1)
    unknown = [step for step in reads.waiting(tx, run_id) if step.state == "unknown"] if run.live else []
    return RunDetail(
        run=run,
        steps=paged(steps, _STEPS_A_PAGE, lambda step: step.number),
        facts=inbox.facts(tx, registry, run_id),
        live_revision=live.revision if live else None,
        unsettled=[step for step in unknown if step.holds_run or (run.state == "lost" and not run.ready)],
        on_old_plan=len({registry.effective_plan(tx, run.kind, run.agent, each).digest for each in generations}) > 1,
        revoked=[each for each in revocations.active(tx) if each.agent in (run.members or [run.agent])],
    )


def pinned(tx: Transaction, kind: RevisedKind) -> dict[str, Counter[str]]:
    """For each agent, or each coalition, how many live runs hold each of its revisions."""
    held: dict[str, Counter[str]] = {}
    for row in reports.pinned_revisions(tx):
        if row.kind == kind:
            held.setdefault(row.agent, Counter())[row.revision] += 1
    return held
