"""Reads the text that names a store. No error here quotes it, as any part of a mangled URL may be its password."""

import re
from pathlib import Path

from cc2.errors import BadInput

POSTGRES_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

_URL = re.compile(r"([A-Za-z][\w+.-]*)://(.*)", re.DOTALL)
_HOLDS_A_URL = re.compile(r"://|%3A%2F%2F|(^|\W)postgres(ql)?(\+\w+)?\s*:|\b(password|pwd)\s*=", re.IGNORECASE)
# What is wrong with text that was not meant as a file's name. The first that matches is reported.
_MISTAKES = [
    (re.compile(pattern, re.IGNORECASE | re.DOTALL), cause)
    for pattern, cause in (
        (r"""^\\?["'`‘’“”«<]""", "begins with a quote, which some environment files keep as part of the value"),
        (r"^(\$|%\w+%|\{\{)", "is a variable that was not expanded"),
        (r"^(export\s+)?[a-z_ ]+=|\b(password|pwd)\s*=", "is in the form KEY=VALUE"),
        (_HOLDS_A_URL.pattern, "looks like a mistyped URL"),
        # A scheme that lacks its colon or a slash. One letter and a colon is a drive.
        (r"^(postgres(ql)?(\+\w+)?\W?//|(sqlite3?|file|jdbc):|[a-z][\w+.-]+\s*:\s*[/\\])", "looks like a mistyped URL"),
        (r"^([a-z]:[/\\])?+[^:]*:[^@]*@|^[\w.-]+(@[\w.-]+/|(@[\w.-]+)?:\d+(/|$))", "looks like a URL with no scheme"),
    )
]


def parse_location(given: str) -> Path | str:
    """The path of a SQLite file, or the URL of a PostgreSQL database."""
    text = given.removeprefix("\ufeff").strip()
    if (url := _URL.fullmatch(text)) is None:
        if cause := next((cause for pattern, cause in _MISTAKES if pattern.search(text)), None):
            raise _mistaken(cause)
        return _file(text)
    scheme = url[1].lower().partition("+")[0]
    if scheme in ("postgresql", "postgres"):
        return f"postgresql://{url[2]}"
    if scheme != "sqlite":
        raise BadInput(f"a store is a file path, a sqlite:/// URL or a postgresql:// URL, not {url[1]}://")
    if _HOLDS_A_URL.search(url[2]) or "@" in url[2].partition("/")[0]:
        raise _mistaken("is a sqlite:// URL that names a server")
    return _file(url[2].removeprefix("/"))


def _file(name: str) -> Path:
    if name in ("", ":memory:") or "\0" in name:
        raise BadInput("a store needs a file's name; for one in memory, use Harness() with no store")
    try:
        return Path(name).expanduser()
    except RuntimeError:
        raise BadInput(f"the store {name} is in the home folder of an unknown user") from None


def _mistaken(cause: str) -> BadInput:
    return BadInput(
        f"the store's location {cause}. Write a PostgreSQL store as a URL, {POSTGRES_FORM}, "
        "and a file with an unusual name as sqlite:///PATH"
    )
