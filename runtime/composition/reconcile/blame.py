"""Finds which pending changes caused a refusal, so that they can be dropped while the others stay pending."""

from cc2.runtime.registry import Registry
from cc2.runtime.registry.changes import Candidate, Change, candidates

from ..mount import TreeUpdate
from ..resolve import ScopeProblem
from .pending import PendingChanges


def for_failed_check(pending: PendingChanges, candidate: Candidate, registry: Registry) -> PendingChanges:
    """The installs and retirements that the registry refuses when each is checked alone."""
    faulty = [
        name
        for name in pending.agents
        if candidates.check(registry, pending.only(agents=[name]).with_agents(Change())).problems
    ]
    # If none is refused alone, they conflict with each other, unless it was the files that were refused.
    return pending.only(agents=faulty or (pending.agents if candidate.change.files is None else ()))


def for_failed_mount(
    pending: PendingChanges, candidate: Candidate, update: TreeUpdate, failures: list[tuple[str, ScopeProblem]]
) -> PendingChanges:
    """The narrowest set of changes that explains the failures, each of which is a path and its problem."""
    failed_paths = {path for path, _ in failures}
    failed_scopes = [scope for path in failed_paths if (scope := update.resolved[path])]
    faulty_paths = {problem.path for _, problem in failures}
    faulty_entries = {problem.entry for _, problem in failures if problem.entry}
    faulty_types = {
        entry.use.type for scope in failed_scopes for entry in scope.all_entries if entry.id in faulty_entries
    }
    suspects = [
        pending.only(host=faulty_entries, types=faulty_types),
        pending.only(agents=[name for name, plan in pending.installs.items() if plan.scope in faulty_paths]),
        pending.only(agents=[name for name, plan in pending.installs.items() if plan.scope in failed_paths]),
    ]
    if candidate.change.files is None:
        # With no files to blame, something that the failed scopes relied on was changed or removed.
        relied_on = {ancestor.path for scope in failed_scopes for ancestor in scope.chain}
        relied_on |= {path for path, scope in update.resolved.items() if scope is None}
        owners = [name for name in pending.agents if update.tree.paths.get(name) in relied_on]
        suspects.append(pending.only(host=pending.host, types=pending.types, agents=owners))
    return next(filter(None, suspects), PendingChanges())
