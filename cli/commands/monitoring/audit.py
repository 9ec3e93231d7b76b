"""`cc2 audit`: check the chain of certificates, or write it out."""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.files import replace_file
from cc2.cli.options import StoreOption, open_store
from cc2.cli.output import DEFAULT_LIMITS, Json, MaxNodes, MaxSeconds, echo, print_json
from cc2.compiler.prover import ProofLimits
from cc2.compiler.rendering import inert
from cc2.errors import BadInput
from cc2.runtime.wording import counted

if TYPE_CHECKING:
    from cc2.runtime.review import ReplaySummary
    from cc2.runtime.store import ChainFault, Store

audit = typer.Typer(help="Check the chain of certificates, or write it out.", no_args_is_help=True)


@audit.command()
def verify(
    store: StoreOption = None,
    head: Annotated[
        str | None, typer.Option(help="A head that an earlier check printed. It must still be in the chain.")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Also replay every verdict against its plan.")] = False,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
    as_json: Json = False,
) -> None:
    """Find any certificate that was edited, removed or reordered, and print the chain's head."""
    from cc2.runtime.store import verify

    head = head if head is None else head.strip().lower()
    if head is not None and not re.fullmatch("[0-9a-f]{64}", head):
        raise BadInput("--head takes the 64 hexadecimal digits that `cc2 audit verify` printed")
    with open_store(store) as opened:
        chain = verify(opened, head=head)
        replayed = _replay(opened, ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds)) if replay else None
    faults = [*chain.faults, *(replayed.faults if replayed else ())]
    corrections = replayed.corrections if replayed else ()
    if as_json:
        about = {"ok": not faults, "certificates": chain.checked, "erased": chain.erased, "head": chain.head}
        found = {"faults": list(map(asdict, faults)), "corrections": list(map(asdict, corrections))}
        print_json({**about, **found, "replay": replayed and replayed.counts})
    else:
        for fault in faults:
            echo(inert(f"error: {_described(fault)}"), err=True)
        for correction in corrections:
            echo(inert(f"corrected: {_described(correction)}"))
        erased = f", {chain.erased:,} of them erased" if chain.erased else ""
        echo(f"the chain {'verifies' if chain.ok else 'is BROKEN'}: {counted(chain.checked, 'certificate')}{erased}")
        if replayed:
            echo(_replay_line(replayed))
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
    from cc2.runtime.store import export

    with open_store(store) as opened:
        lines = (f"{json.dumps(event, separators=(',', ':'))}\n".encode() for event in export(opened))
        if output is None:
            sys.stdout.buffer.writelines(lines)
            sys.stdout.buffer.flush()
        elif _is_part_of(opened, output):
            raise BadInput(f"{output} is a file of the store itself")
        else:
            replace_file(output, lines, private=True)


def _is_part_of(store: "Store", path: Path) -> bool:
    """Beside a SQLite store lie its key, any checkpoints of an earlier release, and the logs of both databases."""
    from cc2.runtime.store import CHECKPOINTS_SUFFIX, KEY_SUFFIX

    if store.kind != "sqlite":
        return False
    databases = (store.address, store.address + CHECKPOINTS_SUFFIX)
    files = (f"{Path(database).resolve()}{log}" for database in databases for log in ("", "-wal", "-shm"))
    return str(path.resolve()) in (*files, str(Path(store.address + KEY_SUFFIX).resolve()))


def _replay(store: "Store", limits: ProofLimits) -> "ReplaySummary":
    from cc2.runtime.registry import Registry
    from cc2.runtime.review import replay_all

    return replay_all(Registry(store), limits)


def _described(fault: "ChainFault") -> str:
    place = "" if fault.position is None else f" at position {fault.position}"
    return f"the certificate {fault.certificate}{place} {fault.message}" if fault.certificate else fault.message


def _replay_line(summary: "ReplaySummary") -> str:
    others = {
        "corrected": summary.counts["corrected"],
        "different": summary.counts["differed"],
        "inconclusive (a secret, or a proof's limit)": summary.counts["inconclusive"],
        "not decided by a plan": summary.counts["unjudged"],
        "erased": summary.counts["erased"],
    }
    confirmed = f"{counted(summary.counts['agreed'], 'verdict')} replayed and confirmed"
    return ", ".join([confirmed, *(f"{count:,} {what}" for what, count in others.items() if count)])
