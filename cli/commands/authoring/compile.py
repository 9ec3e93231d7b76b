"""`cc2 compile`: AgentSpecs, verdict plans and coalition plans as JSON."""

import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from cc2.cli import output
from cc2.cli.output import DEFAULT_LIMITS, Contracts, Json, MaxNodes, MaxSeconds, Paths
from cc2.compiler.prover import ProofLimits
from cc2.errors import BadInput

_GENERATED = ("agents/*.spec.json", "agents/*.plan.json", "coalitions/*.plan.json")


def compile(
    paths: Paths,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Write a file for each spec and plan here.")
    ] = None,
    sources: Annotated[bool, typer.Option(help="Say where each clause stands in the source.")] = True,
    as_json: Json = False,
    contracts: Contracts = None,
    max_nodes: MaxNodes = DEFAULT_LIMITS.max_nodes,
    max_seconds: MaxSeconds = DEFAULT_LIMITS.max_seconds,
) -> None:
    """Write a program's AgentSpecs and plans as JSON. Nothing is written for one that has errors."""
    from cc2.compiler.emit import documents, report

    limits = ProofLimits(max_nodes=max_nodes, max_seconds=max_seconds)
    compilation = output.compile_paths(paths, limits, contracts=contracts)
    output.print_diagnostics(compilation)
    if not compilation.ok:
        if as_json:
            output.print_json(report(compilation))
        raise typer.Exit(compilation.exit_code)
    compiled = documents(compilation, sources=sources)
    if folder is None:
        output.echo(_lines(compiled))
        return
    written = _write(folder, _by_file(compiled))
    if as_json:
        output.print_json({**report(compilation), "files": written})
    else:
        output.echo(f"wrote {len(written)} files to {folder}")


def _lines(value: Any, depth: int = 0) -> str:
    """JSON with a line for each clause or record, so that a diff of two outputs is easy to read."""
    nested = isinstance(value, dict) and value and "is" not in value and "text" not in value
    if nested:
        parts = [f"{_compact(key)}: {_lines(item, depth + 1)}" for key, item in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        parts = list(map(_compact, value))
    else:
        return _compact(value)
    opening, closing = "{}" if nested else "[]"
    indent = "\n" + "  " * depth
    return f"{opening}{indent}  {f',{indent}  '.join(parts)}{indent}{closing}"


_compact = json.JSONEncoder(ensure_ascii=False).encode


def _by_file(compiled: dict[str, Any]) -> dict[str, Any]:
    files = {"world.json": compiled["world"]}
    for name, agent in compiled["agents"].items():
        files |= {f"agents/{_file_name(name)}.{part}.json": document for part, document in agent.items()}
    return files | {f"coalitions/{_file_name(name)}.plan.json": plan for name, plan in compiled["coalitions"].items()}


def _file_name(name: str) -> str:
    """Safe on any file system, and distinct for distinct names even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:64]
    return name if plain == name else f"{plain}.{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _write(folder: Path, files: dict[str, Any]) -> list[str]:
    """Also removes what an earlier compile wrote for agents and coalitions that are gone."""
    paths = {folder / name: document for name, document in files.items()}
    try:
        for path, document in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_lines(document).encode() + b"\n")
        for stale in (path for pattern in _GENERATED for path in folder.glob(pattern) if path not in paths):
            if re.match(rb'\{\s+"format": \d+,\s+"plan_format"', stale.read_bytes()):
                stale.unlink()
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return sorted(map(str, paths))
