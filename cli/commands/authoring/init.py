"""`cc2 init`: a small project to start from."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cc2.cli.options import DEFAULT_STORE
from cc2.cli.output import echo
from cc2.errors import BadInput, Refused

STARTER = Path(__file__).parents[3] / "templates" / "starter"
FILES = ("agents.cc2", "app.py")
IGNORED = (f"{Path(DEFAULT_STORE).parent}/", "__pycache__/")
NEXT_STEPS = (
    "cc2 check .",
    "cc2 test .",
    "cc2 publish . --app app.py:setup",
    """cc2 run cashier --event invoice --input '{"to": "acme", "amount": 40}' --app app.py:setup""",
    "cc2 serve --app app.py:setup",
)


def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a small project that checks, tests and runs. No file is overwritten."""
    try:
        if taken := [name for name in FILES if (folder / name).exists()]:
            raise Refused(f"{folder} already has {' and '.join(taken)}; name another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            with (folder / name).open("xb") as file:
                file.write((STARTER / name).read_bytes())
        _ignore_store(folder / ".gitignore")
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from error
    steps = NEXT_STEPS if folder == Path() else (f"cd {shlex.quote(str(folder))}", *NEXT_STEPS)
    echo(f"Wrote {', '.join(FILES)} and .gitignore. Next:\n" + "\n".join(f"  {step}" for step in steps))


def _ignore_store(path: Path) -> None:
    """Keeps the store and its key out of git. A file that is there already keeps its lines."""
    present = path.read_bytes() if path.exists() else b""
    lines = [line for line in IGNORED if line.encode() not in present.split()]
    if lines:
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * (present[-1:] not in (b"", b"\n")) + "".join(f"{line}\n" for line in lines))
