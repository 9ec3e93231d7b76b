"""Source files, and positions in them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Source:
    """One file of a program, already decoded. `path` is how messages name it."""

    path: str
    text: str

    @property
    def is_json(self) -> bool:
        return self.path.lower().endswith((".json", ".jsonc"))


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A range in a file. Lines and columns count from 1, and `end_column` is one past the last character."""

    file: str
    line: int
    column: int = 1
    end_line: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{self.file} line {self.line}"


def plain_text(text: str) -> str:
    """The text that spans count in: no byte order mark, and `\\n` for every kind of line ending."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
