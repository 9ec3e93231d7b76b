"""`cc2 audit`: check the chain of certificates, or write it out."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from cc2.compiler.proofs.results import ProofLimits
from cc2.compiler.rendering import inert
from cc2.errors import BadInput

from .options import StoreOption, open_store
from .output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, echo, print_json

if TYPE_CHECKING:
    from cc2.runtime.review.rejudging import Rejudged
    from cc2.runtime.store.audit import Fault
    from cc2.runtime.store.store import Store

audit = typer.Typer(help="Check the chain of certificates, or write it out.", no_args_is_help=True)


@audit.command()
def verify(
    store: StoreOption = None,
    head: Annotated[
        str | None, typer.Option(help="A head that an earlier check printed. It must still be in the chain.")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Also reach every verdict again.")] = False,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
    as_json: Json = False,
) -> None:
    """Find any certificate that was edited, removed or reordered, and print the chain's head."""
    from cc2.runtime.store.audit import verify

    head = head if head is None else head.strip().lower()
    if head is not None and not re.fullmatch("[0-9a-f]{64}", head):
        raise BadInput("--head takes the 64 hexadecimal digits that `cc2 audit verify` printed")
    with open_store(store) as opened:
        chain = verify(opened, head=head)
        again = _rejudge(opened, ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds)) if replay else None
    faults = [*chain.faults, *(again.faults if again else ())]
    if as_json:
        counts = again and {name: count for name, count in asdict(again).items() if name != "faults"}
        about = {"ok": not faults, "certificates": chain.checked, "head": chain.head}
        print_json({**about, "faults": [asdict(fault) for fault in faults], "replay": counts})
    else:
        for fault in faults:
            echo(inert(f"error: {_described(fault)}"), err=True)
        counted = f"{chain.checked} certificate{'s' * (chain.checked != 1)}"
        echo(f"the chain {'verifies' if chain.ok else 'is BROKEN'}: {counted}")
        if again:
            echo(_replayed(again))
        if chain.ok and chain.head:
            echo(f"head: {chain.head}")
    if faults:
        raise typer.Exit(1)


@audit.command()
def export(
    store: StoreOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file, in place of standard output.")] = None,
) -> None:
    """Write every certificate as a CloudEvents 1.0 event, one to a line, oldest first."""
    from cc2.runtime.store.audit import export

    with open_store(store) as opened:
        if output is None:
            _write_lines(sys.stdout.buffer, export(opened))
        elif opened.kind == "sqlite" and output.resolve() == Path(opened.address).resolve():
            raise BadInput(f"{output} is the store itself")
        else:
            _replace_file(output, export(opened))


def _rejudge(store: "Store", limits: ProofLimits) -> "Rejudged":
    from cc2.runtime.registry.registry import Registry
    from cc2.runtime.review.rejudging import rejudge_all

    return rejudge_all(Registry(store), limits)


def _described(fault: "Fault") -> str:
    place = "" if fault.position is None else f" at position {fault.position}"
    return f"the certificate {fault.certificate}{place} {fault.message}" if fault.certificate else fault.message


def _replayed(again: "Rejudged") -> str:
    counts = {
        "reached again": again.agreed,
        "different": again.differed,
        "inconclusive (a secret, or a proof's limit)": again.inconclusive,
        "not decided by a plan": again.unjudged,
    }
    return "replay: " + (", ".join(f"{count} {what}" for what, count in counts.items() if count) or "no verdicts")


def _write_lines(file: IO[bytes], events: Iterable[dict[str, Any]]) -> None:
    file.writelines(f"{json.dumps(event, separators=(',', ':'))}\n".encode() for event in events)
    file.flush()


def _replace_file(path: Path, events: Iterable[dict[str, Any]]) -> None:
    """An earlier export is lost only to a complete one."""
    partial = path.parent / f".{path.name}.{os.getpid()}"
    try:
        with partial.open("wb") as file:
            _write_lines(file, events)
        partial.replace(path)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
