"""The playground: an editor that compiles as one types. It runs no tool and publishes nothing."""

import asyncio
from collections import defaultdict
from dataclasses import replace

from litestar import get, post
from litestar.exceptions import ClientException
from markupsafe import Markup

from cc2.compiler.source import plain_text
from cc2.errors import Refused
from cc2.runtime.access import Role
from cc2.runtime.registry import history
from cc2.runtime.views import drafts

from ..http import Html, RequestContext, Text, needs
from ..playground import MAX_CHARACTERS, Findings, against_live, examine
from ..presentation import PACKAGE, highlight
from .forms import Form


async def findings_on(request: RequestContext, text: str, file: str | None) -> Findings:
    if len(text) > MAX_CHARACTERS:
        message = f"The text is too large: the playground takes {MAX_CHARACTERS:,} characters. `cc2 check` takes more."
        raise ClientException(message, status_code=413)
    address = None if request.store.kind == "memory" else request.store.address
    findings = await request.dashboard.sandbox.run(examine, text, file, address)
    if not findings.ok or address is None:
        return findings
    try:
        live, refusals = await request.dashboard.sandbox.run(against_live, text, file, address)
    except Refused as error:
        return replace(findings, not_compared=str(error))
    return replace(findings, live=live, refusals=refusals)


@get("/playground", sync_to_thread=True)
def playground_page(request: RequestContext, file: Text = None) -> Html:
    with request.store.read() as tx:
        files = list(history.live_files(tx))
        text = drafts.live_text(tx, file) if file else (PACKAGE / "templates/playground.cc2").read_text("utf-8")
    return request.page(
        "pages/playground.html", still=True, files=files, file=file or "", text=plain_text(text), limit=MAX_CHARACTERS
    )


@post("/playground", opt=needs(Role.VIEWER))
async def check(request: RequestContext, data: Form) -> Html:
    text = plain_text(data.get("source", ""))
    findings = await findings_on(request, text, data.get("file") or None)
    return await asyncio.to_thread(
        lambda: request.fragment("parts/findings.html", findings=findings, lines=_coloured(text, findings))
    )


def _coloured(text: str, findings: Findings) -> list[tuple[str, Markup]]:
    """Each line's tone, and its HTML with what the compiler points at underlined."""
    tones: dict[int, str] = {}
    marks = defaultdict(list)
    for found in (*findings.diagnostics, *findings.refusals):
        if found["file"] == findings.file and (line := found["line"]):
            tones[line] = "bad" if found["severity"] == "error" else tones.get(line, "warn")
            end = found["end_column"] if found["end_line"] == line else MAX_CHARACTERS
            marks[line].append((found["column"] - 1, max(end - 1, found["column"])))
    return [(tones.get(n, ""), highlight(line, marks[n])) for n, line in enumerate(text.split("\n"), 1)]


ROUTES = (playground_page, check)
