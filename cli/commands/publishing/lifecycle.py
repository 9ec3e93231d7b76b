"""`cc2 retire`, `cc2 revoke` and `cc2 rollback`."""

from dataclasses import asdict
from typing import Annotated

import typer

from cc2.cli.options import (
    AcceptModelChangeOption,
    DryRunOption,
    FailOnOption,
    KindOption,
    NameArgument,
    ReasonOption,
    ReviewerOption,
    StoreOption,
    open_store,
    reviewer_name,
)
from cc2.cli.output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, echo, print_json, proof_progress
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import inert


def retire(
    name: NameArgument,
    with_coalitions: Annotated[
        bool, typer.Option("--with-coalitions", help="Also retire the live coalitions that need it.")
    ] = False,
    kind: KindOption = None,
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
    from cc2.runtime.operations import lifecycle
    from cc2.runtime.registry import Registry

    from .report import print_result

    with open_store(store) as opened:
        result = lifecycle.retire(
            Registry(opened),
            name,
            kind=kind.value if kind else None,
            with_coalitions=with_coalitions,
            dry_run=dry_run,
            fail_on="looser" if fail_on else None,
            accept_model_change=accept_model_change,
            reason=reason,
            reviewer=reviewer_name(reviewer),
            limits=ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds),
            progress=proof_progress(),
        )
    print_result(result, as_json=as_json)


def rollback(
    name: NameArgument,
    revision: Annotated[str, typer.Argument(help="A revision that was published before.", metavar="REV")],
    kind: KindOption = None,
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
    from cc2.runtime.operations import lifecycle
    from cc2.runtime.registry import Registry

    from .report import print_result

    with open_store(store) as opened:
        result = lifecycle.roll_back(
            Registry(opened),
            name,
            revision,
            kind=kind.value if kind else None,
            dry_run=dry_run,
            fail_on="looser" if fail_on else None,
            accept_model_change=accept_model_change,
            reason=reason,
            reviewer=reviewer_name(reviewer),
            limits=ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds),
            progress=proof_progress(),
        )
    print_result(result, as_json=as_json)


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
    from cc2.runtime.operations import revoking
    from cc2.runtime.registry import Registry
    from cc2.runtime.review import count_of, listed

    with open_store(store) as opened:
        action = revoking.lift if lift else revoking.revoke
        done = action(opened, name, tool=tool, reason=reason, reviewer=reviewer_name(reviewer))
        if tool is not None and not lift and (warning := revoking.unknown_tool_warning(Registry(opened), name, tool)):
            echo(inert(f"warning: {warning}"), err=True)
    if as_json:
        about = {"agent": name, "tool": tool, "revoked": not lift, "certificate": done.certificate}
        print_json({"ok": True, **about, "runs": [asdict(run) for run in done.runs]})
        return
    if done.runs:
        for line in (f"live runs that this reaches: {count_of(done.runs)}", *listed(list(map(str, done.runs)))):
            echo(inert(line))
    echo(inert(f"{done.sentence} ({done.certificate})"))
