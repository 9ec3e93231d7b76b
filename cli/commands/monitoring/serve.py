"""`cc2 serve`: the dashboard, with a worker when it is given an app."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.app_loading import AppOption, harness_with_app
from cc2.cli.notices import DashboardUrlOption, NoticeOptions, NotifyArgumentsOption, NotifyOption
from cc2.cli.options import StoreOption, open_store, reviewer_name
from cc2.cli.output import echo, echo_inert
from cc2.compiler.rendering import inert
from cc2.errors import BadInput
from cc2.webapp.settings import DEFAULT_HOST, DEFAULT_PORT, ProxySettings

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from cc2.runtime.harness import Harness
    from cc2.runtime.store import Store
    from cc2.webapp.watching import FileWatcher

_ON_SAVE = "saved while watched"

RoleGroups = Annotated[list[str] | None, typer.Option(metavar="GROUP", help="A group of the proxy's with that role.")]


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = DEFAULT_HOST,
    watch: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Publish these files or folders on each save.")
    ] = None,
    app: AppOption = None,
    store: StoreOption = None,
    identity_header: Annotated[
        str | None, typer.Option(metavar="HEADER", help="The header in which a trusted proxy names the person.")
    ] = None,
    groups_header: Annotated[
        str | None, typer.Option(metavar="HEADER", help="The header in which it lists their groups, with commas.")
    ] = None,
    viewer_group: RoleGroups = None,
    reviewer_group: RoleGroups = None,
    operator_group: RoleGroups = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name to answer to, beside loopback's.")
    ] = None,
    notify: NotifyOption = None,
    notify_arguments: NotifyArgumentsOption = False,
    dashboard_url: DashboardUrlOption = None,
) -> None:
    """Serve the dashboard and its API, and print the address to open. The token is CC2_TOKEN, or else a new one."""
    import asyncio

    from cc2.webapp import server

    for path in watch or ():
        if not path.exists():
            raise BadInput(f"--watch {path}: no such file or folder")

    notices = NoticeOptions(notify, notify_arguments, dashboard_url)
    given = {"viewer": viewer_group, "reviewer": reviewer_group, "operator": operator_group}
    proxy = _proxy(identity_header, groups_header, {role: groups for role, groups in given.items() if groups})

    async def show(opened: "Store", harness: "Harness | None") -> None:
        watcher = _watcher(watch, opened, harness) if watch else None
        await server.serve(
            opened,
            host=host,
            port=port,
            proxy=proxy,
            allowed_hosts=[*(allow_host or ()), *notices.hosts],
            while_serving=lambda address: notices.sending(opened, address),
            watcher=watcher,
        )

    with open_store(store, create=True) as opened:
        asyncio.run(show(opened, None) if app is None else _as_worker(opened, app, show))


def _proxy(name_header: str | None, groups_header: str | None, roles: dict[str, list[str]]) -> ProxySettings | None:
    if roles and not groups_header:
        raise BadInput(f"--{next(iter(roles))}-group needs --groups-header")
    if groups_header and not (name_header and roles):
        raise BadInput("--groups-header needs --identity-header, and a role for a group, such as --viewer-group staff")
    return ProxySettings(name_header=name_header, groups_header=groups_header, roles=roles) if name_header else None


async def _as_worker(store: "Store", app: str, show: "Callable[[Store, Harness], Awaitable[None]]") -> None:
    import asyncio

    from cc2.runtime.runs import Worker

    async with harness_with_app(store, app) as harness:
        await harness.start()
        worker = Worker(harness.runs, report=lambda message: echo(inert(message)))
        working = asyncio.create_task(worker.serve())
        try:
            await show(store, harness)
        finally:
            worker.stop()
            await working


def _watcher(paths: list[Path], store: "Store", harness: "Harness | None") -> "FileWatcher":
    import asyncio

    from cc2.runtime.operations import PublishResult, publishing
    from cc2.runtime.registry import Registry
    from cc2.webapp.watching import FileWatcher, SaveResult

    registry, reviewer = Registry(store), reviewer_name(None)

    async def publish() -> PublishResult:
        # No save prunes: one made halfway through an edit would retire an agent, and its revision would stay retired.
        change = await asyncio.to_thread(
            publishing.change_of_files, paths, prune=None, reason=_ON_SAVE, reviewer=reviewer
        )
        if harness:
            return await publishing.publish_with_app(harness.composer, change)
        return await asyncio.to_thread(publishing.publish_without_app, registry, change)

    def report(save: SaveResult) -> None:
        text = f"error: {save.message}\nnothing was published" if save.failed else save.message
        echo_inert(text, err=save.failed)

    return FileWatcher(paths, registry, publish=publish, report=report)
