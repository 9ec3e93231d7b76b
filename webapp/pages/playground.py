"""The playground: an editor that compiles and tests as one types. It runs no tool and publishes nothing."""

import asyncio
from collections import Counter, defaultdict

from litestar import get, post
from markupsafe import Markup

from cc2.compiler.editing import reference
from cc2.compiler.source import plain_text
from cc2.runtime.access import Role
from cc2.runtime.views import drafts
from cc2.runtime.wording import counted

from ..http import Html, RequestContext, Text, needs
from ..playground import (
    MAX_CHARACTERS,
    Findings,
    Trial,
    draft_of,
    example_programs,
    findings_on,
    result_of,
    starting_text,
)
from ..presentation import highlight
from .forms import Form

_TRIAL_FIELDS = ("agent", "tool", "arguments", "user", "tenant", "at", "said", "earlier")
_FACT_FIELD = "fact:"


@get("/playground", sync_to_thread=True)
def playground_page(request: RequestContext, file: Text = None) -> Html:
    with request.store.read() as tx:
        live = drafts.live_file(tx, file or None)
    # The editor opens even for a file that is gone, since the browser may hold a draft of it.
    return request.page(
        "pages/playground.html",
        still=True,
        status_code=404 if file and live.text is None else 200,
        live=live,
        text=(live.text or "") if file else starting_text(),
        examples=example_programs(),
        reference=reference(),
    )


@get("/playground/edition", sync_to_thread=True)
def edition(request: RequestContext) -> int:
    """An open playground asks this on each change in the store, to learn cheaply whether it must check again."""
    with request.store.read() as tx:
        return request.registry.edition(tx)


@post("/playground", opt=needs(Role.VIEWER))
async def check(request: RequestContext, data: Form) -> Html:
    text = data.get("source", "")
    findings = await findings_on(request.dashboard.sandbox, request.store, text, data.get("file") or None)
    return await asyncio.to_thread(
        lambda: request.fragment(
            "parts/findings.html",
            findings=findings,
            headline=_headline(findings),
            lines=_coloured(plain_text(text), findings),
            of_live_file=bool(data.get("file")),
        )
    )


@post("/playground/try", opt=needs(Role.VIEWER))
async def try_a_call(request: RequestContext, data: Form) -> Html:
    facts = {
        name.removeprefix(_FACT_FIELD): value == "true"
        for name, value in data.items()
        if name.startswith(_FACT_FIELD) and value
    }
    trial = Trial(facts=facts, **{name: data.get(name, "") for name in _TRIAL_FIELDS})
    draft = await draft_of(request.store, data.get("source", ""), data.get("file") or None)
    result = await result_of(request.dashboard.sandbox, request.store, draft, trial)
    return await asyncio.to_thread(lambda: request.fragment("parts/trial.html", result=result, file=draft.path))


def _headline(findings: Findings) -> tuple[str, str]:
    """The tone and the sentences of the verdict on a text. It is green only when nothing is wrong or left open."""
    if not findings.compiles:
        return "bad", f"{counted(sum(each['severity'] == 'error' for each in findings.diagnostics), 'error')}."
    teams, tests = Counter(each.status for each in findings.verdicts), Counter(each.status for each in findings.tests)
    faults = [
        teams["refused"] and f"{counted(teams['refused'], 'coalition')} refused.",
        tests["failed"] and f"{counted(tests['failed'], 'test')} failed.",
        findings.refusals and "A publish would be refused.",
    ]
    doubts = [
        teams["undecided"] and f"{counted(teams['undecided'], 'coalition')} undecided, which a publish refuses.",
        tests["undecided"] and f"{counted(tests['undecided'], 'test')} undecided.",
        findings.left_out and f"It compiles, but the tests of {counted(len(findings.left_out), 'file')} were not run.",
        findings.retired and "A publish would be refused without --prune.",
        findings.not_compared and "Not compared with what is live.",
    ]
    if sentences := " ".join(str(each) for each in (*faults, *doubts) if each):
        return "bad" if any(faults) else "warn", sentences
    return "good", "It compiles."


def _coloured(text: str, findings: Findings) -> list[tuple[str, Markup]]:
    """Each line's tone, and its HTML with what the compiler points at underlined."""
    tones: dict[int, str] = {}
    marks = defaultdict(list)
    for failure in (each for test in findings.tests for each in test.failures if each.file == findings.file):
        tones[failure.line] = "warn" if failure.got == "undecided" else "bad"
    for found in (*findings.diagnostics, *findings.refusals):
        if found["file"] == findings.file and (line := found["line"]):
            tones[line] = "bad" if found["severity"] == "error" else tones.get(line, "warn")
            end = found["end_column"] if found["end_line"] == line else MAX_CHARACTERS
            marks[line].append((found["column"] - 1, max(end - 1, found["column"])))
    return [(tones.get(n, ""), highlight(line, marks[n])) for n, line in enumerate(text.split("\n"), 1)]


ROUTES = (playground_page, edition, check, try_a_call)
