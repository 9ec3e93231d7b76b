"""`cc2 publish`: compile, prove and commit a new generation."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.app_loading import AppOption
from cc2.cli.options import (
    AcceptModelChangeOption,
    DryRunOption,
    FailOnOption,
    ReasonOption,
    ReviewerOption,
    StoreOption,
    open_store,
    reviewer_name,
)
from cc2.cli.output import (
    DEFAULT_LIMITS,
    Contracts,
    Json,
    MaxNodes,
    MaxSeconds,
    Paths,
    echo,
    print_diagnostics,
    print_json,
    proof_progress,
)
from cc2.compiler.prover.results import ProofLimits
from cc2.errors import BadInput

if TYPE_CHECKING:
    from cc2.compiler.pipeline import Compilation
    from cc2.runtime.store.store import Store

    from .report import PublishReport


def publish(
    paths: Paths,
    store: StoreOption = None,
    app: AppOption = None,
    dry_run: DryRunOption = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Retire live agents and coalitions that the files lack.")
    ] = False,
    fail_on: FailOnOption = None,
    accept_model_change: AcceptModelChangeOption = None,
    contracts: Contracts = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
    as_json: Json = False,
) -> None:
    """Publish the files, which are the store's whole program, as a new generation. All of it or nothing."""
    if store is None and os.environ.get("CI", "").lower() in ("true", "1"):
        raise BadInput("under CI, name the store with --store or CC2_STORE: a new one would remember no floor")
    limits = ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds)
    compilation = _analyze(paths, contracts, limits, as_json=as_json)

    from cc2.runtime.registry.changes.change import Change

    from .report import PublishReport

    change = Change(
        files=compilation.program,
        sources=compilation.sources,
        prune=prune,
        accept_model_change=accept_model_change,
        reason=reason,
        reviewer=reviewer_name(reviewer),
        limits=limits,
        progress=proof_progress(),
    )
    report = PublishReport(change=change, dry_run=dry_run, warnings=compilation.diagnostics)
    if target := _target(store, report, no_looser=fail_on is not None):
        with target:
            _publish_to(target, report, app, no_looser=fail_on is not None)
    report.finish(as_json=as_json)


def _analyze(paths: Paths, contracts: Contracts, limits: ProofLimits, *, as_json: bool) -> "Compilation":
    """The registry proves the coalitions, since it knows the agents that were installed from Python too."""
    from cc2.compiler.emit import report
    from cc2.compiler.pipeline import Compilation, analyze, with_warnings
    from cc2.runtime.sources import UnreadableSource, read_sources

    try:
        compilation = analyze(read_sources(paths, contracts=contracts))
    except UnreadableSource as error:
        compilation = Compilation((), None, error.diagnostics)
    if compilation.program is None:
        if as_json:
            print_json(report(compilation, strict=False))
        else:
            print_diagnostics(compilation)
        raise typer.Exit(compilation.exit_code)
    return with_warnings(compilation, limits=limits)


def _target(option: str | None, report: "PublishReport", *, no_looser: bool) -> "Store | None":
    """A store is created only for a program that passes against an empty one. None when it does not."""
    from cc2.runtime.store.store import Store, StoreNotFound

    from .publish_steps import rehearse

    try:
        return open_store(option)
    except StoreNotFound as missing:
        if report.dry_run:
            echo(f"NOTE: there is no store at {missing.name}, so this is checked against an empty one", err=True)
            return Store.in_memory()
    with Store.in_memory() as empty:
        rehearse(empty, report, no_looser=no_looser)
    return None if report.refusal else open_store(option, create=True)


def _publish_to(store: "Store", report: "PublishReport", app: str | None, *, no_looser: bool) -> None:
    import asyncio

    from . import publish_steps

    if app is not None:
        asyncio.run(publish_steps.through_app(store, report, app, no_looser=no_looser))
    elif report.dry_run:
        publish_steps.rehearse(store, report, no_looser=no_looser)
    else:
        publish_steps.carry_out(store, report, no_looser=no_looser)
