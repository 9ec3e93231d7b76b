"""Reads a thread's id from its address."""

from urllib.parse import unquote

from .context import RequestContext


def thread_in(request: RequestContext) -> str:
    """The parameter `id`, or else what follows `/threads/`. The router's own path has had its slashes tidied."""
    written = request.scope["raw_path"].decode(errors="replace").partition("/threads/")[2]
    return request.query_params.get("id") or unquote(written)
