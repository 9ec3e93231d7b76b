"""`cc2 retire`, `cc2 revoke` and `cc2 rollback`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.options import (
    AcceptModelChangeOption,
    DryRunOption,
    FailOnOption,
    NameArgument,
    ReasonOption,
    ReviewerOption,
    StoreOption,
    open_store,
    reviewer_name,
)
from cc2.cli.output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, echo, print_json, proof_progress
from cc2.compiler.prover.results import ProofLimits
from cc2.compiler.rendering import inert

if TYPE_CHECKING:
    from cc2.runtime.registry.changes.change import Change
    from cc2.runtime.store.store import Store


def retire(
    name: NameArgument,
    with_coalitions: Annotated[
        bool, typer.Option("--with-coalitions", help="Also retire the live coalitions that need it.")
    ] = False,
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    fail_on: FailOnOption = None,
    accept_model_change: AcceptModelChangeOption = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
    as_json: Json = False,
) -> None:
    """Stop new runs of an agent or coalition. Those that have started go on."""
    from cc2.runtime.registry.changes.change import Change

    change = Change(
        retire=(name,),
        with_coalitions=with_coalitions,
        accept_model_change=accept_model_change,
        reason=reason,
        reviewer=reviewer_name(reviewer),
        limits=ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds),
        progress=proof_progress(),
    )
    _make(change, store, dry_run=dry_run, no_looser=fail_on is not None, as_json=as_json)


def rollback(
    name: NameArgument,
    revision: Annotated[str, typer.Argument(help="A revision that was published before.", metavar="REV")],
    store: StoreOption = None,
    dry_run: DryRunOption = False,
    fail_on: FailOnOption = None,
    accept_model_change: AcceptModelChangeOption = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
    as_json: Json = False,
) -> None:
    """Make an earlier revision live again, in a new generation. It must keep every floor."""
    from cc2.runtime.registry.changes.change import Change

    change = Change(
        rollback=(name, revision),
        accept_model_change=accept_model_change,
        reason=reason,
        reviewer=reviewer_name(reviewer),
        limits=ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds),
        progress=proof_progress(),
    )
    _make(change, store, dry_run=dry_run, no_looser=fail_on is not None, as_json=as_json)


def revoke(
    name: Annotated[str, typer.Argument(help="An agent.")],
    tool: Annotated[str | None, typer.Option("--tool", help="Only this tool of the agent.")] = None,
    lift: Annotated[bool, typer.Option("--lift", help="End the revocation.")] = False,
    store: StoreOption = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    as_json: Json = False,
) -> None:
    """Deny an agent, or one of its tools, from the next call on: in pinned runs too, and in every revision."""
    from cc2.runtime.registry import revocations
    from cc2.runtime.review.reviews import count_of, listed, live_runs
    from cc2.runtime.store.audit import certificates

    with open_store(store) as opened:
        act = revocations.lift if lift else revocations.revoke
        done = act(opened, name, tool=tool, reason=reason, reviewer=reviewer_name(reviewer))
        with opened.read() as tx:
            certificate = certificates.get(tx, done if isinstance(done, str) else done.certificate)
            runs = live_runs(tx, name)
        if tool is not None and not lift:
            _warn_of_unknown_tool(opened, name, tool)
    if as_json:
        about = {"agent": name, "tool": tool, "revoked": not lift, "certificate": certificate.id}
        print_json({"ok": True, **about, "runs": [asdict(run) for run in runs]})
        return
    lines = [f"live runs that this reaches: {count_of(runs)}", *listed(list(map(str, runs)))] if runs else []
    for line in (*lines, f"{certificate.sentence} ({certificate.id})"):
        echo(inert(line))


def _make(change: "Change", location: str | None, *, dry_run: bool, no_looser: bool, as_json: bool) -> None:
    from cc2.runtime.operations.publishing import publish_without_app
    from cc2.runtime.registry.registry import Registry

    from .report import print_result

    with open_store(location) as store:
        result = publish_without_app(Registry(store), change, dry_run=dry_run, fail_on="looser" if no_looser else None)
    print_result(result, as_json=as_json)


def _warn_of_unknown_tool(store: "Store", name: str, tool: str) -> None:
    """Only a warning: an agent may see tools that no plan names, and a revocation must not wait for proof."""
    from cc2.runtime.registry.registry import Registry
    from cc2.runtime.views.consequences import known_tools

    with store.read() as tx:
        known = known_tools(tx, Registry(store), name)
    if known and tool not in known:
        echo(inert(f"warning: {name} declares no tool {tool}; it declares {', '.join(known)}"), err=True)
