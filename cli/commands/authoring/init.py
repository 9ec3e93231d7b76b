"""`cc2 init`: a small project to start from, or a first program for the tools of MCP servers."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from cc2.cli.mcp_servers import ConfigOption, log_to_stderr, named_servers, require_mcp
from cc2.cli.options import DEFAULT_STORE
from cc2.cli.output import echo, echo_inert
from cc2.errors import BadInput, Refused
from cc2.runtime.wording import counted

STARTER = Path(__file__).parents[3] / "templates" / "starter"
FILES = ("agents.cc2", "app.py")
IGNORED = (f"{Path(DEFAULT_STORE).parent}/", "__pycache__/")
MCP_AGENT = "coder"
NEXT_STEPS: tuple[str, ...] = (
    "cc2 check .",
    "cc2 test .",
    "cc2 publish . --app app.py:setup",
    """cc2 run cashier --event invoice --input '{"to": "acme", "amount": 40}' --app app.py:setup""",
    "cc2 serve --app app.py:setup",
)


def init(
    context: typer.Context,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[FOLDER] [-- COMMAND...]", help="Where to write it, and a server.")
    ] = None,
    from_mcp: Annotated[
        bool, typer.Option("--from-mcp", help="Write a capability for each tool of an MCP server.")
    ] = False,
    config: ConfigOption = None,
    agent: Annotated[str | None, typer.Option(help="With --from-mcp, its name.", show_default=MCP_AGENT)] = None,
) -> None:
    """Write a small project that checks, tests and runs. No file is overwritten."""
    command: list[str] = list(context.obj or ()) if from_mcp else []
    folders = (words or [])[: len(words or ()) - len(command)]
    if len(folders) > 1:
        raise BadInput("name one folder. A server's command needs --from-mcp, and goes after `--`")
    if not from_mcp and (config or agent):
        raise BadInput("--config and --agent need --from-mcp")
    folder, names = Path(*folders), FILES[:1] if from_mcp else FILES
    try:
        if taken := [name for name in names if (folder / name).exists()]:
            raise Refused(f"{folder} already has {' and '.join(taken)}; name another folder")
        if from_mcp:
            contents, steps = _from_mcp(command, config, MCP_AGENT if agent is None else agent, folder)
        else:
            contents, steps = [(STARTER / name).read_bytes() for name in FILES], NEXT_STEPS
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in zip(names, contents, strict=True):
            with (folder / name).open("xb") as file:
                file.write(content)
        _ignore_store(folder / ".gitignore")
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from error
    steps = steps if folder == Path() else (f"cd {shlex.quote(str(folder))}", *steps)
    echo_inert(f"Wrote {', '.join(names)} and .gitignore. Next:\n" + "\n".join(f"  {step}" for step in steps))


def _from_mcp(command: list[str], config: Path | None, agent: str, folder: Path) -> tuple[list[bytes], tuple[str, ...]]:
    """The program, and the commands to run next."""
    import asyncio

    require_mcp("cc2 init --from-mcp")
    from cc2.runtime.adapters.mcp.first_program import first_program

    log_to_stderr()
    program = asyncio.run(first_program(agent, named_servers(command, config)))
    echo(f"Found {counted(len(program.tools), 'tool')}. A person must approve each call of {len(program.waiting)}.")
    servers = ["--", *command] if config is None else ["--config", os.path.relpath(config, folder)]
    gateway = shlex.join(["cc2", "gateway", "--agent", agent, *servers])
    return [program.text.encode()], ("cc2 check .", "cc2 publish .", gateway)


def _ignore_store(path: Path) -> None:
    """Keeps the store and its key out of git. A file that is there already keeps its lines."""
    present = path.read_bytes() if path.exists() else b""
    lines = [line for line in IGNORED if line.encode() not in present.split()]
    if lines:
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * (present[-1:] not in (b"", b"\n")) + "".join(f"{line}\n" for line in lines))
