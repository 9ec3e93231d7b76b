"""Says why a real call could be judged otherwise than a tried one, which has only the editor's text to go by."""

from collections.abc import Iterator

from cc2.compiler.model import ExpectCall, PolicyTest, Program
from cc2.compiler.semantics import build_verdict_plan, reads_of
from cc2.runtime.gate.offline import try_last_call
from cc2.runtime.registry import Registry
from cc2.runtime.views import drafts

VERBS = {"allow": "is allowed", "deny": "is denied", "escalate": "waits for a person"}


def in_the_text(program: Program, line: ExpectCall, outcome: str) -> Iterator[str]:
    tool, plan = line.call.tool, build_verdict_plan(program, line.agent)
    capability = plan.capabilities.get(tool)
    conditions = [rule.clause.condition for rule in plan.rules if rule.clause.covers(tool)]
    conditions += [capability.requires] if capability else []
    if any(read.source == "input" for condition in conditions for read in reads_of(condition)):
        yield "A rule reads the run's `input`, and this call has none."
    if outcome == "deny":
        return
    for name, behavior in program.agents[line.agent].behaviors.items():
        if any(clause.covers(tool) and clause.kind not in ("prefer", "soft") for clause in behavior.clauses):
            yield f"The behavior `{name}` has rules of its own, and this call is made outside it."
    if capability and capability.args and (odd := sorted(capability.args.keys() ^ line.call.arguments.keys())):
        yield f"The arguments differ from those declared, in `{'`, `'.join(odd)}`. The tool may refuse that."


def in_the_store(
    registry: Registry, draft: drafts.Draft, program: Program, test: PolicyTest, outcome: str
) -> Iterator[str]:
    """`outcome` is that of the test's last line under the text alone."""
    line = test.lines[-1]
    assert isinstance(line, ExpectCall)
    with registry.store.read() as tx:
        revocation = registry.revocation(tx, line.agent, line.call.tool)
        published = drafts.once_published(tx, program, draft)
    if revocation and outcome != "deny":
        yield f"It is denied while {revocation.sentence}."
    named = {agent for each in test.lines if isinstance(each, ExpectCall) for agent in (each.agent, *each.callers)}
    if retired := sorted(named - published.agents.keys()):
        yield f"A publish of this text would leave {', '.join(retired)} retired."
    elif (verdict := try_last_call(published, {}, test).verdict).outcome != outcome:
        rules = "".join(f" `{finding.text}`: {finding.why}." for finding in verdict.deciding)
        yield f"With the store's other rules, it {VERBS[verdict.outcome]}.{rules}"
