"""The options with which `serve`, `worker` and `gateway` send notices."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import ada_url
import typer

from cc2.errors import BadInput
from cc2.webapp.settings import DEFAULT_HOST, DEFAULT_PORT

if TYPE_CHECKING:
    from cc2.runtime.store import Store

DEFAULT_DASHBOARD = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"

NotifyOption = Annotated[
    list[str] | None,
    typer.Option(
        "--notify",
        envvar="CC2_NOTIFY",
        metavar="URL",
        help="Announce waiting calls, unknown outcomes and lost runs to a webhook or an Apprise URL. Repeatable.",
    ),
]
NotifyArgumentsOption = Annotated[
    bool, typer.Option("--notify-arguments", help="Put a call's arguments in its notice, less its secrets.")
]
DashboardUrlOption = Annotated[
    str | None,
    typer.Option("--dashboard-url", envvar="CC2_DASHBOARD_URL", metavar="URL", help="Where a notice's link leads."),
]


@dataclass(frozen=True)
class NoticeOptions:
    """What the three options were given."""

    urls: list[str] | None
    with_arguments: bool
    dashboard: str | None

    def __post_init__(self) -> None:
        if self.dashboard is None:
            return
        url = ada_url.URL(self.dashboard) if ada_url.URL.can_parse(self.dashboard) else None
        # Anything more, such as a token, would be sent with every notice.
        if url is None or url.protocol not in ("http:", "https:") or url.href != f"{url.origin}/":
            raise BadInput("--dashboard-url takes a scheme, a host and a port alone, such as https://cc2.example.com")

    @property
    def hosts(self) -> list[str]:
        """The name under which those who follow a link reach the dashboard, if one was given."""
        return [] if self.dashboard is None else [ada_url.URL(self.dashboard).hostname.strip("[]")]

    def sending(self, store: Store, dashboard: str = DEFAULT_DASHBOARD) -> AbstractContextManager[object]:
        """Sends the store's notices until it is left. `dashboard` is for links, unless `--dashboard-url` was given."""
        if not self.urls:
            return nullcontext()
        from cc2.runtime.notices import Notifier

        address = dashboard if self.dashboard is None else ada_url.URL(self.dashboard).origin
        return Notifier(store, self.urls, dashboard=address, with_arguments=self.with_arguments)
