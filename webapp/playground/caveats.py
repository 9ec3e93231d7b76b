"""Says why a real call could be judged otherwise than a tried one, which has only the editor's text to go by."""

from collections.abc import Iterator

from cc2.compiler.model import ExpectCall, PolicyTest, Program
from cc2.compiler.semantics import build_verdict_plan, reads_of
from cc2.runtime.gate.offline import try_last_call
from cc2.runtime.registry import Registry
from cc2.runtime.views import drafts

VERBS = {"allow": "is allowed", "deny": "is denied", "escalate": "waits for a person"}


def in_the_text(program: Program, line: ExpectCall) -> Iterator[str]:
    tool = line.call.tool
    for name, behavior in program.agents[line.agent].behaviors.items():
        if any(clause.covers(tool) and clause.kind not in ("prefer", "soft") for clause in behavior.clauses):
            yield f"The behavior `{name}` has rules of its own, and this call is made outside it."
    plan = build_verdict_plan(program, line.agent)
    conditions = [rule.clause.condition for rule in plan.rules if rule.clause.covers(tool)]
    conditions += [plan.capabilities[tool].requires] if tool in plan.capabilities else []
    if any(read.source == "input" for condition in conditions for read in reads_of(condition)):
        yield "A rule reads the run's `input`, and this call has none."


def in_the_store(
    registry: Registry, draft: drafts.Draft, program: Program, test: PolicyTest, outcome: str
) -> Iterator[str]:
    """`outcome` is that of the test's last line under the text alone."""
    line = test.lines[-1]
    assert isinstance(line, ExpectCall)
    with registry.store.read() as tx:
        revocation = registry.revocation(tx, line.agent, line.call.tool)
        published = drafts.once_published(tx, program, draft)
    if revocation:
        yield f"It is denied while {revocation.sentence}."
    named = {agent for each in test.lines if isinstance(each, ExpectCall) for agent in (each.agent, *each.callers)}
    if retired := sorted(named - published.agents.keys()):
        yield f"A publish of this text would leave {', '.join(retired)} retired."
    elif (verdict := try_last_call(published, {}, test).verdict).outcome != outcome:
        rules = "".join(f" `{finding.text}`: {finding.why}." for finding in verdict.deciding)
        yield f"With the rules that the store has besides, it {VERBS[verdict.outcome]}.{rules}"
