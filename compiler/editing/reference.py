"""A short reference of the language, made from the tables that the checker, hover and completion read."""

from collections.abc import Iterable
from typing import NamedTuple

from ..checking import APPROVAL_OPTIONS, CONTENTS, FORMS
from ..semantics import CALL_FIELDS, SELECTION_OPTIONS, SUBJECTS


class ReferenceEntry(NamedTuple):
    """One keyword, option or built-in: how it is written, what it means, and the options that it takes."""

    examples: list[str]
    doc: str
    options: tuple[str, ...] = ()


def reference() -> dict[str, list[ReferenceEntry]]:
    """The entries under each heading. A keyword stands under the first block that may hold it."""
    sections, seen = {}, set[str]()
    for block, keywords in CONTENTS.items():
        sections["At the top of a file" if block == "file" else _heading(keywords, seen)] = [
            ReferenceEntry(FORMS[word].example.split("` or `"), FORMS[word].doc, FORMS[word].options or ())
            for word in keywords
            if word not in seen
        ]
        seen.update(keywords)
    sections["Options of `escalate`"] = [
        ReferenceEntry([f"{name}:"], f"`{name}:` {doc}.") for name, doc in APPROVAL_OPTIONS.items()
    ]
    for subject, builtins in SUBJECTS.items():
        sections[subject] = [ReferenceEntry([each.example], each.doc) for each in builtins]
    sections["Earlier calls"] += [
        *(ReferenceEntry([f"{name}:"], f"Keeps {doc}.") for name, doc in SELECTION_OPTIONS.items()),
        ReferenceEntry(["it.args.id"], f"A call has the fields {_listed(CALL_FIELDS)}."),
    ]
    return {heading: entries for heading, entries in sections.items() if entries}


def _heading(keywords: Iterable[str], seen: set[str]) -> str:
    """Names every block that holds all the keywords that are listed here."""
    listed = set(keywords) - seen
    return "In " + " or ".join(f"`{name}`" for name, held in CONTENTS.items() if listed <= set(held))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
