"""The `cc2` command. A subcommand's module is imported only when it is used, which keeps start-up short."""

import importlib
import json
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from cc2.errors import Cc2Error

# Command name -> (module, help panel). The module holds a function of that name, or a Typer for a group.
COMMANDS = {
    "init": ("authoring.init", "Write"),
    "check": ("authoring.check", "Write"),
    "test": ("authoring.policy_tests", "Write"),
    "replay": ("authoring.replay", "Write"),
    "fmt": ("authoring.fmt", "Write"),
    "compile": ("authoring.compile", "Write"),
    "lsp": ("authoring.lsp", "Write"),
    "publish": ("publishing.publish", "Publish"),
    "explain": ("publishing.explain", "Publish"),
    "diff": ("publishing.diff", "Publish"),
    "retire": ("publishing.lifecycle", "Publish"),
    "revoke": ("publishing.lifecycle", "Publish"),
    "rollback": ("publishing.lifecycle", "Publish"),
    "run": ("running.run", "Run"),
    "runs": ("running.runs", "Run"),
    "approve": ("running.answers", "Run"),
    "deny": ("running.answers", "Run"),
    "settle": ("running.answers", "Run"),
    "cancel": ("running.answers", "Run"),
    "worker": ("running.worker", "Run"),
    "gateway": ("running.gateway", "Run"),
    "serve": ("monitoring.serve", "Watch"),
    "demo": ("monitoring.demo", "Watch"),
    "keys": ("monitoring.keys", "Watch"),
    "audit": ("monitoring.audit", "Watch"),
    "erase": ("monitoring.erasing", "Watch"),
    "prune": ("monitoring.erasing", "Watch"),
    "govern": ("authoring.govern", "Reference"),
}


def build_app(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(name="cc2", no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in names:
        module, panel = COMMANDS[name]
        command = getattr(importlib.import_module(f".commands.{module}", __package__), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    named = [name for name in arguments[:1] if name in COMMANDS]
    # What follows `--` may be another program's command line. A command gets it as its context's `obj`.
    end = arguments.index("--") if "--" in arguments else len(arguments)
    try:
        build_app(named or COMMANDS)(arguments, prog_name="cc2", obj=arguments[end + 1 :])
    except Cc2Error as error:
        from .output import echo_inert

        echo_inert(f"error: {error}", err=True)
        if "--json" in arguments[:end]:
            print(json.dumps({"ok": False, "error": str(error)}))
        sys.exit(error.exit_code)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cc2 {version('cc2')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Write down what LLM agents may do, prove it, and enforce it on every effect."""
