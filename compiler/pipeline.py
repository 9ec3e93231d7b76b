"""From text to a checked and proved program. The command line, the dashboard and the editor all start here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cc2.errors import BadInput

from .checking import CheckedFile, belongs, check_program, definition_at, outline_of
from .diagnostics import Diagnostic, too_large
from .limits import MAX_DIAGNOSTICS, MAX_FILE_BYTES, MAX_PROGRAM_BYTES
from .model import Program
from .prover import DEFAULT_LIMITS, Proof, ProofLimits
from .rendering import render_diagnostics
from .source import Source, Span
from .syntax import parse


@dataclass(frozen=True, slots=True)
class Compilation:
    """The result of compiling.

    `program` is None after a source error. With a program, any error is a gate that failed or is undecided.
    """

    sources: tuple[Source, ...]
    program: Program | None
    diagnostics: tuple[Diagnostic, ...] = ()
    proofs: Mapping[str, Proof] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.program is not None and all(found.severity != "error" for found in self.diagnostics)

    @property
    def exit_code(self) -> int:
        return 2 if self.program is None else 0 if self.ok else 1

    def require_program(self) -> Program:
        """The program, whether or not its coalitions are admissible."""
        if self.program is None:
            raise CompileError(self)
        return self.program


class CompileError(BadInput):
    """A program has errors. Its message shows them all; `exit_code` is 1 when they are only failed proofs."""

    def __init__(self, compilation: Compilation) -> None:
        text = render_diagnostics(compilation.diagnostics, compilation.sources)
        # Whoever prints an exception says "error" already.
        super().__init__(text.removeprefix("error: "))
        self.compilation = compilation
        self.exit_code = compilation.exit_code


class AnalysisCache:
    """Results of an earlier `analyze`, so that the next one checks only what an edit can affect.

    It holds the files of the last call alone, and serves one call at a time.
    """

    def __init__(self) -> None:
        self.files: dict[str, CheckedFile] = {}

    def definition_at(self, path: str, line: int, column: int) -> Span | None:
        return definition_at(list(self.files.values()), path, line, column)


def analyze(sources: Sequence[Source], *, cache: AnalysisCache | None = None) -> Compilation:
    """Parses, checks and lowers, but proves nothing."""
    if refusals := _size_and_name_errors(sources):
        return Compilation(tuple(sources), None, tuple(refusals))
    cache = cache or AnalysisCache()
    ordered = sorted(sources, key=lambda source: source.path)
    documents = _documents([source for source in ordered if source.is_json])
    cache.files = {
        source.path: documents.get(source.path) or _file(source, cache.files.get(source.path)) for source in ordered
    }
    program, diagnostics = check_program(list(cache.files.values()))
    sound = all(found.severity != "error" for found in diagnostics)
    return Compilation(tuple(sources), program if sound else None, _in_order(diagnostics))


def compile_program(
    sources: Sequence[Source],
    *,
    limits: ProofLimits = DEFAULT_LIMITS,
    progress: Callable[[str], None] | None = None,
) -> Compilation:
    """As `analyze`, and then proves each coalition and looks for likely mistakes."""
    return with_proofs(analyze(sources), limits=limits, progress=progress)


def with_proofs(
    compilation: Compilation, *, limits: ProofLimits, progress: Callable[[str], None] | None = None
) -> Compilation:
    program = compilation.program
    if program is None:
        return compilation
    compilation = with_warnings(compilation, limits=limits)
    if not program.coalitions:
        return compilation
    from .prover import diagnostics_of
    from .prover.prove import prove

    proofs = {name: prove(program, name, limits=limits, progress=progress) for name in program.coalitions}
    diagnostics = [*compilation.diagnostics, *(found for proof in proofs.values() for found in diagnostics_of(proof))]
    return replace(compilation, diagnostics=_in_order(diagnostics), proofs=proofs)


def with_warnings(compilation: Compilation, *, limits: ProofLimits) -> Compilation:
    """Adds the likely mistakes, and proves nothing."""
    if compilation.program is None:
        return compilation
    from .lint import find_warnings

    found = find_warnings(compilation.program, limits=limits)
    return replace(compilation, diagnostics=_in_order([*compilation.diagnostics, *found]))


def _file(source: Source, known: CheckedFile | None) -> CheckedFile:
    if known and known.source == source:
        return known
    return CheckedFile(source, outline_of(parse(source, belongs=belongs)))


def _documents(sources: Sequence[Source]) -> dict[str, CheckedFile]:
    if not sources:
        return {}
    from .inputs import read_documents

    read = read_documents(sources)
    return {source.path: CheckedFile(source, outline_of(read[source.path])) for source in sources}


def _size_and_name_errors(sources: Sequence[Source]) -> list[Diagnostic]:
    """Refuses, before any parsing, what is too large, and two files under one name."""
    refusals = []
    total, paths = 0, set()
    for source in sources:
        size, span = len(source.text.encode(errors="replace")), Span(source.path, 1)
        if size > MAX_FILE_BYTES:
            refusals.append(too_large(source.path, "this file", MAX_FILE_BYTES))
        elif total <= MAX_PROGRAM_BYTES < total + size:
            refusals.append(too_large(source.path, "with this file the program", MAX_PROGRAM_BYTES))
        elif source.path in paths:
            refusals.append(Diagnostic("error", "duplicate", "two files have this path", span, "rename one of them"))
        total += size
        paths.add(source.path)
    return refusals


def _in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    ordered = sorted(dict.fromkeys(diagnostics), key=lambda found: found.span or Span("", 0))
    if len(ordered) <= MAX_DIAGNOSTICS:
        return tuple(ordered)
    # Errors go first, so that what is left out can only be as grave as the last that is shown.
    ordered.sort(key=lambda found: found.severity)
    last, *rest = ordered[MAX_DIAGNOSTICS - 1 :]
    return (*ordered[: MAX_DIAGNOSTICS - 1], replace(last, notes=(*last.notes, f"{len(rest):,} more are not shown")))
