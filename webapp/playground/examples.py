"""The programs that the playground offers to start from."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True, slots=True, kw_only=True)
class ExampleProgram:
    """A whole program with its tests. Its file begins with a comment: a line of title, then what it shows."""

    name: str
    title: str
    about: str
    text: str


@cache
def starting_text() -> str:
    return (files("cc2") / "templates/playground.cc2").read_text("utf-8")


@cache
def example_programs() -> list[ExampleProgram]:
    """In the order of their files' names, which begin with a number."""
    found = []
    for file in sorted((files("cc2") / "templates/examples").iterdir(), key=lambda file: file.name):
        text = file.read_text("utf-8")
        title, *about = (line.removeprefix("# ") for line in text.partition("\n\n")[0].split("\n"))
        name = file.name.removesuffix(".cc2").partition("_")[2]
        found.append(ExampleProgram(name=name, title=title, about=" ".join(about), text=text))
    return found
