"""Detects the kind of each JSON file of a program, and translates it."""

from collections.abc import Iterable
from dataclasses import replace

from ..diagnostics import Diagnostic
from ..source import Source, plain_text
from ..syntax import Node, ParseError, SyntaxFile, TextRange, tree, words_in
from .ampersand import ampersand
from .coalition import coalition
from .contracts import Contract, contract
from .fields import JsonField
from .json_text import read_json

# Each kind of file, by the fields that only it has.
_KINDS = {"coalition": {"coalition", "ensure"}, "agent": {"agent", "capabilities"}, "contract": {"operations"}}


def read_documents(sources: Iterable[Source]) -> dict[str, SyntaxFile]:
    """The syntax of each file, by path. They are read together, as contracts apply to the CC1 agents among them."""
    documents = [_document(source) for source in sources]
    kinds = [_kind(document) for document in documents]
    contracts = _contracts(document for document, kind in zip(documents, kinds, strict=True) if kind == "contract")
    files = {}
    for document, kind in zip(documents, kinds, strict=True):
        statements: list[Node] = coalition(document) if kind == "coalition" else []
        fault = None
        if kind == "agent":
            statements, fault = ampersand(document, contracts)
        file = replace(document.file, diagnostics=tuple(document.diagnostics))
        if any(found.severity == "error" for found in file.diagnostics):
            files[file.path] = replace(file, unread_words=words_in(file.text))
        else:
            files[file.path] = replace(file, statements=tuple(statements), pipeline_fault=fault)
    return files


def _document(source: Source) -> JsonField:
    file = SyntaxFile(source.path, plain_text(source.text))
    nothing = tree.LiteralNode(None, 0, 0)
    try:
        node = read_json(file.text)
    except ParseError as mistake:
        span = file.span(TextRange(mistake.start, mistake.end))
        return JsonField(
            file, [Diagnostic("error", mistake.code, mistake.message, span, mistake.hint)], nothing, nothing
        )
    return JsonField(file, [], node, tree.LiteralNode(None, node.start, node.start + 1))


def _kind(document: JsonField) -> str | None:
    names = {} if document.diagnostics else document.entries()
    kind = next((kind for kind, marks in _KINDS.items() if not marks.isdisjoint(names)), None)
    if kind is None and not document.diagnostics:
        hint = "these have the field `coalition`, `agent` or `operations`"
        document.error("is not a coalition, a CC1 agent or a capability contract", hint, document.key)
    return kind


def _contracts(documents: Iterable[JsonField]) -> dict[str, Contract]:
    found: dict[str, Contract] = {}
    for document in documents:
        read = contract(document)
        if found.setdefault(read.capability, read) != read and read.capability:
            document.error(f"is a second, different contract for {read.capability}", "keep one of them", document.key)
    return found
