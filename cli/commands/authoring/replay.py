"""`cc2 replay`: what a program's rules would have stopped in recorded conversations."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.cli import output
from cc2.cli.output import DEFAULT_LIMITS, Json, Paths
from cc2.compiler.escapes import spelt_out
from cc2.compiler.rendering import diagnostic_json, styled
from cc2.compiler.wording import nearest
from cc2.errors import BadInput
from cc2.runtime.wording import counted

if TYPE_CHECKING:
    from cc2.runtime.gate import Finding
    from cc2.runtime.transcripts import Conversation, JudgedCall

Judged = Iterable[tuple["Conversation", list["JudgedCall"]]]

_LONGEST_CALL = 160


def replay(
    paths: Paths,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent whose rules judge the calls.")],
    transcripts: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="JSON Lines or a JSON list, of conversations in OpenAI's, Anthropic's or LangChain's format.",
        ),
    ],
    examples: Annotated[int, typer.Option(min=0, help="How many calls to show for each rule.")] = 3,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if any call would be stopped.")] = False,
    as_json: Json = False,
) -> None:
    """Judge the calls in recorded conversations, with no store and no tool. Exit 2 for bad source or input."""
    from cc2.runtime.transcripts import TranscriptJudge, read_conversations

    compilation = output.compile_paths(paths, DEFAULT_LIMITS)
    if (program := compilation.program) is None:
        if as_json:
            output.print_json({"ok": False, "diagnostics": list(map(diagnostic_json, compilation.diagnostics))})
        else:
            output.print_diagnostics(compilation)
        raise typer.Exit(2)
    if agent not in program.agents:
        near = nearest(agent, program.agents)
        known = f"did you mean {near}?" if near else f"it has {', '.join(list(program.agents)[:10]) or 'none'}"
        raise BadInput(f"the program has no agent named {agent}; {known}")
    judge = TranscriptJudge(program, agent, time.time())
    judged = ((each, judge.judge(each)) for each in read_conversations(transcripts))
    stopped = _print_json(judged, strict) if as_json else _print_report(judged, judge.rules, examples)
    if not judge.conversations:
        output.echo_inert(f"warning: {transcripts} holds no conversation", err=True)
    raise typer.Exit(int(strict and stopped))


def _print_json(judged: Judged, strict: bool) -> bool:
    """The conversations wait in a file, so that a fault late in the input leaves no half of a document."""
    stopped = False
    with tempfile.TemporaryFile("w+") as held:
        for number, (conversation, calls) in enumerate(judged):
            stopped |= any(call.verdict.outcome != "allow" for call in calls)
            entry = {"id": conversation.id, "calls": list(map(_call_json, calls))}
            print(("," if number else "") + json.dumps(entry), file=held)
        held.seek(0)
        print(f'{{"ok": {json.dumps(not (strict and stopped))}, "conversations": [')
        for line in held:
            print(line, end="")
    print("]}")
    return stopped


def _call_json(call: "JudgedCall") -> dict[str, Any]:
    def rules(findings: Iterable["Finding"]) -> list[dict[str, Any]]:
        return [{key: getattr(each, key) for key in ("file", "line", "text", "message", "why")} for each in findings]

    verdict = call.verdict
    entry = {"tool": verdict.tool, "outcome": verdict.outcome, "rules": rules(verdict.deciding)}
    return entry | {"observed": rules(verdict.observed)} if verdict.observed else entry


@dataclass
class _RuleCount:
    """The calls that one rule stood against, with the first few as lines to print."""

    rule: "Finding"
    observed: bool
    calls: int = 0
    examples: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        rule, color = self.rule, output.wants_color()
        verb = "deny" if rule.effect == "deny" else "escalate"
        count = f"would {verb} {counted(self.calls, 'call')}" + (" if it were enforced" if self.observed else "")
        yield f"{styled(spelt_out(rule.place), 'strong', color=color)} {count}: {spelt_out(rule.message or rule.text)}"
        yield from (f"  {spelt_out(line)}" for line in self.examples)


def _print_report(judged: Judged, rules: Iterable["Finding"], examples: int) -> bool:
    counts: dict[tuple[str, str], _RuleCount] = {}
    outcomes, conversations, affected = Counter[str](), 0, 0
    for conversation, calls in judged:
        conversations += 1
        affected += any(call.verdict.outcome != "allow" for call in calls)
        for number, verdict in calls:
            outcomes[verdict.outcome] += 1
            for finding in (*verdict.findings, *verdict.observed):
                new = _RuleCount(finding, observed=finding in verdict.observed)
                count = counts.setdefault((finding.place, finding.text), new)
                count.calls += 1
                if len(count.examples) < 2 * examples:
                    call = verdict.subject
                    call = call if len(call) <= _LONGEST_CALL else f"{call[:_LONGEST_CALL]}…)"
                    count.examples += [f"{conversation.id}, call {number}: {call}", f"  {finding.why}"]
    for count in sorted(counts.values(), key=lambda count: -count.calls):
        output.echo("\n".join(count.lines()) + "\n")
    if idle := [rule for rule in rules if (rule.place, rule.text) not in counts]:
        for rule in idle:
            output.echo(spelt_out(f"{rule.place} would stop no call: {rule.message or rule.text}"))
        output.echo("")
    stopped = outcomes["deny"] + outcomes["escalate"]
    output.echo(
        f"{stopped:,} of {counted(outcomes.total(), 'call')} would be stopped, in {affected:,} of "
        f"{counted(conversations, 'conversation')}: {outcomes['deny']:,} denied, {outcomes['escalate']:,} escalated"
    )
    return stopped > 0
