"""`cc2 publish`: compile, prove and commit a new generation."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.cli.app_loading import AppOption, harness_with_app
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
from cc2.compiler.prover import ProofLimits
from cc2.errors import BadInput

if TYPE_CHECKING:
    from cc2.runtime.operations import FailOn, PublishResult
    from cc2.runtime.registry.changes import Change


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
    change = _compile(
        paths,
        as_json=as_json,
        contracts=contracts,
        prune=prune,
        accept_model_change=accept_model_change,
        reason=reason,
        reviewer=reviewer_name(reviewer),
        limits=ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds),
        progress=proof_progress(),
    )

    from .report import print_result

    print_result(_publish(change, store, app, dry_run, "looser" if fail_on else None), as_json=as_json)


def _compile(paths: Paths, *, as_json: bool, **options: Any) -> "Change":
    """Prints the errors of a program that does not compile, and exits."""
    from cc2.compiler.emit import report
    from cc2.compiler.pipeline import Compilation, CompileError
    from cc2.runtime.operations import change_of_files
    from cc2.runtime.sources import UnreadableSource

    try:
        return change_of_files(paths, **options)
    except UnreadableSource as error:
        failed = Compilation((), None, error.diagnostics)
    except CompileError as error:
        failed = error.compilation
    if as_json:
        print_json(report(failed, strict=False))
    else:
        print_diagnostics(failed)
    raise typer.Exit(failed.exit_code)


def _publish(
    change: "Change", location: str | None, app: str | None, dry_run: bool, fail_on: "FailOn"
) -> "PublishResult":
    """A missing store is created only for a program that passes against an empty one."""
    import asyncio

    from cc2.runtime.operations import publish_with_app, publish_without_app
    from cc2.runtime.registry import Registry
    from cc2.runtime.store import Store, StoreNotFound

    async def through_app() -> "PublishResult":
        async with harness_with_app(store, app) as harness:
            await store.call(harness.composer.drop_absent_root_plugins)
            return await publish_with_app(harness.composer, change, dry_run=dry_run, fail_on=fail_on)

    checked = None
    try:
        store = open_store(location)
    except StoreNotFound as missing:
        if dry_run:
            echo(f"NOTE: there is no store at {missing.name}, so this is checked against an empty one", err=True)
            store = Store.in_memory()
        else:
            with Store.in_memory() as empty:
                trial = publish_without_app(Registry(empty), change, dry_run=True, fail_on=fail_on)
            if trial.refusal:
                return replace(trial, dry_run=False)
            store, checked = open_store(location, create=True), trial.candidate
    with store:
        if app is not None:
            return asyncio.run(through_app())
        return publish_without_app(Registry(store), change, dry_run=dry_run, fail_on=fail_on, checked=checked)
