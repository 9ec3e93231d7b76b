"""`cc2 worker`: resume runs as they are answered."""

from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.app_loading import AppOption
from cc2.cli.notices import DashboardUrlOption, NoticeOptions, NotifyArgumentsOption, NotifyOption
from cc2.cli.options import StoreOption
from cc2.cli.output import echo
from cc2.compiler.rendering import inert

from .shared import with_harness

if TYPE_CHECKING:
    from cc2.runtime.harness import Harness


def worker(
    app: AppOption = None,
    store: StoreOption = None,
    concurrency: Annotated[int, typer.Option(min=1, help="How many runs to hold at once.")] = 16,
    grace: Annotated[float, typer.Option(min=0, help="Seconds to let runs finish after SIGTERM.")] = 30,
    lease: Annotated[float, typer.Option(min=1, help="Seconds of silence after which its runs are lost.")] = 15,
    tool_threads: Annotated[int, typer.Option(min=1, help="How many calls of a blocking tool to run at once.")] = 64,
    resume_lost: Annotated[bool, typer.Option("--resume-lost", help="Also resume dead workers' runs.")] = False,
    notify: NotifyOption = None,
    notify_arguments: NotifyArgumentsOption = False,
    dashboard_url: DashboardUrlOption = None,
) -> None:
    """Resume runs as they are answered, until SIGTERM or Ctrl-C. A second signal stops the wait for them."""
    import asyncio
    import signal

    from cc2.runtime.runs import Worker

    notices = NoticeOptions(notify, notify_arguments, dashboard_url)

    def report(message: str) -> None:
        echo(inert(message))

    async def work(harness: "Harness") -> None:
        loop = Worker(
            harness.runs, concurrency=concurrency, grace_seconds=grace, resume_lost=resume_lost, report=report
        )
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, loop.stop)
        await harness.start()
        with notices.sending(harness.store):
            report(f"{harness.composer.worker_id} is ready, on {harness.store.name}")
            await loop.serve()
        report(f"{harness.composer.worker_id} has drained")

    with_harness(store, app, work, lease_seconds=lease, tool_threads=tool_threads)
