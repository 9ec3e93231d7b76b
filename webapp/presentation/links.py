"""The address of each thing that a page can name."""

from urllib.parse import quote, urlencode


def link(*segments: object, **query: object) -> str:
    """`link("agents", name, "diff", old=1)`. A parameter that is None or empty is left out."""
    path = "/" + "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def thread_link(thread: str, **query: object) -> str:
    """Browsers and proxies rewrite a path's slashes and dots, so an id that depends on those goes in the query."""
    if "/" in thread or not thread.strip(". ") or thread != thread.strip():
        return link("threads", "-", id=thread, **query)
    return link("threads", thread, **query)


def source_link(path: str, digest: str, line: int | None = None) -> str:
    return link("sources", digest, path=path, line=line) + (f"#L{line}" if line else "")
