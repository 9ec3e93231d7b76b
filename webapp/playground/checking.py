"""Checks a text in steps. Each has the sandbox's whole time, and one that is stopped leaves the others' results."""

import asyncio
from dataclasses import replace

from litestar.exceptions import ClientException

from cc2.compiler.rendering import diagnostic_json
from cc2.compiler.source import plain_text
from cc2.errors import Refused
from cc2.runtime.store import Store
from cc2.runtime.views import drafts

from .analysis import against_live, examine, outcomes_of
from .findings import Findings, LineFailure, TestOutcome
from .sandbox import Busy, Sandbox
from .trials import Trial, TrialResult, try_call

MAX_CHARACTERS = 200_000


async def draft_of(store: Store, text: str, file: str | None) -> drafts.Draft:
    text = plain_text(text)
    if len(text) > MAX_CHARACTERS:
        message = f"The text is too large: the playground takes {MAX_CHARACTERS:,} characters. `cc2 check` takes more."
        raise ClientException(message, status_code=413)

    def read() -> drafts.Draft:
        with store.read() as tx:
            return drafts.draft(tx, text, file)

    return await asyncio.to_thread(read)


async def findings_on(sandbox: Sandbox, store: Store, text: str, file: str | None) -> Findings:
    draft = await draft_of(store, text, file)
    findings = await sandbox.run(examine, draft)
    tests = await _run_tests(sandbox, draft, findings.tests)
    if findings.ok:
        findings = await _compared(sandbox, store, draft, findings)
    holds = all(test.status == "passed" for test in tests) and all(each.proof.admissible for each in findings.verdicts)
    return replace(findings, tests=tests, ok=findings.ok and holds)


async def result_of(sandbox: Sandbox, store: Store, draft: drafts.Draft, trial: Trial) -> TrialResult:
    return await sandbox.run(try_call, draft, trial, None if store.kind == "memory" else store.address)


async def _run_tests(sandbox: Sandbox, draft: drafts.Draft, listed: list[TestOutcome]) -> list[TestOutcome]:
    """Those that need the solver run apart, so that a slow proof cannot hide a plain failure."""
    tests = dict(enumerate(listed))
    for needs_solver in (False, True):
        numbers = [number for number, test in tests.items() if test.needs_solver == needs_solver]
        try:
            outcomes = await sandbox.run(outcomes_of, draft, numbers) if numbers else []
        except Busy:
            raise
        except Refused as error:
            outcomes = [_stopped(tests[number], str(error)) for number in numbers]
        tests.update(zip(numbers, outcomes, strict=True))
    return list(tests.values())


def _stopped(test: TestOutcome, why: str) -> TestOutcome:
    message = why.replace("`cc2 check`", "`cc2 test`")
    failure = LineFailure(file=test.file, line=test.line, column=test.column, got="undecided", message=message)
    return replace(test, failures=[failure])


async def _compared(sandbox: Sandbox, store: Store, draft: drafts.Draft, findings: Findings) -> Findings:
    if store.kind == "memory":
        return replace(findings, not_compared="The store is in memory, where the checker's process cannot read it.")
    try:
        preview = await sandbox.run(against_live, draft, store.address)
    except Busy:
        raise
    except Refused as error:
        return replace(findings, not_compared=str(error))
    # A coalition that is admissible in the draft alone may lose to a live agent.
    lost = {name: proof for name, proof in preview.proofs.items() if not proof.admissible}
    verdicts = (replace(each, proof=lost.get(each.proof.coalition, each.proof)) for each in findings.verdicts)
    return replace(
        findings,
        verdicts=sorted(verdicts, key=lambda verdict: verdict.proof.admissible),
        live=preview.comparison,
        refusals=list(map(diagnostic_json, preview.problems)),
        retired=preview.retired,
        notes=preview.notes,
    )
