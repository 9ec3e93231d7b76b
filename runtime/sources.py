"""Reads the files of a program."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

from cc2.compiler.diagnostics import Diagnostic, too_large
from cc2.compiler.limits import MAX_FILE_BYTES, MAX_PROGRAM_BYTES
from cc2.compiler.rendering import place
from cc2.compiler.source import Source, Span, plain_text
from cc2.errors import BadInput

StrPath = str | os.PathLike[str]

_SUFFIXES = (".cc2", ".ampersand.json", ".coalition.json")
# A JSON file of another name is part of a program if its beginning has the marks of a coalition, or of a CC1 agent.
# Any two of a coalition's three will do, so that a mistyped field is reported and does not drop the file.
_BEGINNING_BYTES = 2**16
_MARKS = (
    *combinations((rb'"coalition"\s*:\s*"', rb'"agents"\s*:\s*\[', rb'"ensure"\s*:\s*"'), 2),
    (rb'\A[^"]*"\$schema"\s*:\s*"[^"]*/ampersand\.schema\.json"', rb'"agent"\s*:\s*"'),
)
# cc2's own reports on a coalition have two of those marks, and this field.
_REPORT = b'"admissible":'


class UnreadableSource(BadInput):
    """Some files of a program cannot be read. `diagnostics` gives the place and cause of each."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        lines = (f"{place(found.span)}: {found.message}; {found.hint}" for found in diagnostics if found.span)
        super().__init__("\n".join(lines))
        self.diagnostics = tuple(diagnostics)


def read_sources(paths: StrPath | Iterable[StrPath], *, contracts: StrPath | None = None) -> list[Source]:
    """The named files, and the program files in and below the named folders. A file that is named twice counts once.

    `contracts` is a folder of CC1 capability contracts, each a JSON file.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise BadInput("a program needs at least one file or folder")
    problems: list[Diagnostic] = []
    files: dict[str, Path] = {}
    found = [file for path in given for file in _files(Path(path), _is_part_of_program, ".cc2 file", problems)]
    if contracts is not None:
        found += _files(Path(contracts), _is_contract, "JSON contract", problems)
    for file in found:
        files.setdefault(os.path.realpath(file), file)
    sources, total = [], 0
    for file in files.values():
        try:
            with file.open("rb") as stream:
                content = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            problems.append(_unreadable(error, file))
            continue
        total += len(content)
        if total > MAX_PROGRAM_BYTES:
            raise UnreadableSource(
                [*problems, too_large(_shown(file), "with this file the program", MAX_PROGRAM_BYTES)]
            )
        sources += _decoded(_shown(file), content, problems)
    if problems:
        raise UnreadableSource(problems)
    return sources


def is_program_file(name: str) -> bool:
    """Whether a file of this name is taken from a folder, whatever it holds. Editors' hidden copies are not."""
    return not name.startswith(".") and f".{name.lower()}".endswith(_SUFFIXES)


def _is_part_of_program(file: Path) -> bool:
    if is_program_file(file.name):
        return True
    if file.suffix != ".json" or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        beginning = stream.read(_BEGINNING_BYTES)
    return _REPORT not in beginning and any(all(re.search(mark, beginning) for mark in marks) for marks in _MARKS)


def _is_contract(file: Path) -> bool:
    return file.suffix == ".json" and not _is_part_of_program(file)


def _files(path: Path, wanted: Callable[[Path], bool], what: str, problems: list[Diagnostic]) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        return [path]
    known = len(problems)
    found = sorted(filter(wanted, _below(path, problems)))
    if not found and len(problems) == known:
        span = Span(_shown(path), 0, 0)
        problems.append(Diagnostic("error", "no_sources", f"this folder has no {what}", span, "check the path"))
    return found


def _below(root: Path, problems: list[Diagnostic]) -> Iterator[Path]:
    """A folder that cannot be listed is an error, as leaving its rules out would loosen the program."""
    seen = set()
    walk = os.walk(root, followlinks=True, onerror=lambda error: problems.append(_unreadable(error, error.filename)))
    for folder, folders, names in walk:
        seen.add(os.path.realpath(folder))
        visible = (name for name in sorted(folders) if not name.startswith("."))
        folders[:] = [name for name in visible if os.path.realpath(Path(folder, name)) not in seen]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _decoded(path: str, content: bytes, problems: list[Diagnostic]) -> list[Source]:
    if len(content) > MAX_FILE_BYTES:
        problems.append(too_large(path, "this file", MAX_FILE_BYTES))
        return []
    try:
        return [Source(path, content.decode("utf-8-sig"))]
    except UnicodeDecodeError as error:
        lines = plain_text(error.object[: error.start].decode()).split("\n")
        message = f"this file is not UTF-8 (byte 0x{error.object[error.start]:02X})"
        span = Span(path, len(lines), len(lines[-1]) + 1)
        problems.append(Diagnostic("error", "not_utf8", message, span, "save it as UTF-8"))
        return []


def _unreadable(error: OSError, path: StrPath) -> Diagnostic:
    span = Span(_shown(path), 0, 0)
    if isinstance(error, FileNotFoundError):
        return Diagnostic("error", "missing_file", "no such file or folder", span, "check the path")
    return Diagnostic(
        "error", "unreadable_file", f"cannot be read: {error.strerror}", span, "check the path and its mode"
    )


def _shown(path: StrPath) -> str:
    """A name that is not UTF-8 would hold surrogates, which can be neither printed nor stored."""
    return os.fsencode(path).decode(errors="backslashreplace")
