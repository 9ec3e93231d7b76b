"""`cc2 keys`: the keys with which people and agents sign in."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from cc2.cli.options import ReasonOption, ReviewerOption, StoreOption, open_store, reviewer_name
from cc2.cli.output import Json, echo, echo_inert, print_json
from cc2.runtime.access import Role, WayIn
from cc2.runtime.operations import keys as operations
from cc2.runtime.wording import seconds_in

keys = typer.Typer(help="Add, list and revoke the keys of people and agents.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Whose key it is. For an agent's key, the user that its calls are for.")]


@keys.command()
def add(
    name: Name,
    role: Annotated[Role, typer.Option(help="What it may do.")],
    group: Annotated[list[str] | None, typer.Option(help="A group that `by:` can name.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that a key with the role agent acts for.")] = None,
    tenant: Annotated[str | None, typer.Option(help="The tenant that an agent's key is held to.")] = None,
    way_in: Annotated[
        WayIn | None, typer.Option("--for", help="Where an agent's key works.", show_default="where it is first used")
    ] = None,
    expires: Annotated[str | None, typer.Option(metavar="AGE", help="How long it lasts, such as 90d.")] = None,
    reviewer: ReviewerOption = None,
    store: StoreOption = None,
) -> None:
    """Make a key and print it. It is shown only this once."""
    seconds = None if expires is None else seconds_in(expires)
    with open_store(store, create=True) as opened:
        key = operations.add(
            opened,
            name,
            role,
            groups=group or (),
            agent=agent,
            tenant_id=tenant,
            way_in=way_in,
            lasts_seconds=seconds,
            reviewer=reviewer_name(reviewer),
        )
    echo(key)
    echo("Keep this key now: it cannot be shown again.", err=True)
    if role is Role.AGENT and way_in is None:
        echo("It will work on a gateway or on the HTTP routes, whichever it is used on first.", err=True)


@keys.command("list")
def list_keys(store: StoreOption = None, as_json: Json = False) -> None:
    """List every key, with its role and state."""
    with open_store(store) as opened, opened.read() as tx:
        found = operations.listing(tx)
    if as_json:
        shown = [{name: value for name, value in asdict(key).items() if name != "digest"} for key in found]
        print_json({"ok": True, "keys": shown})
        return
    rows = [("NAME", "ROLE", "GROUPS OR AGENT", "STATE", "EXPIRES")]
    for key in found:
        expires = "" if key.expires_at is None else f"{datetime.fromtimestamp(key.expires_at, UTC):%Y-%m-%d %H:%M} UTC"
        agent = f"{key.agent} ({key.way_in})" if key.way_in else key.agent
        rows.append((key.name, key.role, agent or ", ".join(key.groups), key.state, expires))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    echo_inert("\n".join(lines) if found else "There are no keys. Make one with `cc2 keys add`.")


@keys.command()
def revoke(
    name: Name,
    role: Annotated[Role | None, typer.Option(help="Only the key with this role.")] = None,
    reason: ReasonOption = "",
    reviewer: ReviewerOption = None,
    store: StoreOption = None,
) -> None:
    """Revoke a name's keys. Their next request is refused."""
    with open_store(store) as opened:
        echo_inert(operations.revoke(opened, name, role=role, reason=reason, reviewer=reviewer_name(reviewer)))


@keys.command("webhook-secret")
def print_webhook_secret(store: StoreOption = None) -> None:
    """Print the secret with which a receiver verifies this store's notices."""
    from cc2.runtime.notices import webhook_secret

    with open_store(store) as opened:
        echo(webhook_secret(opened))
