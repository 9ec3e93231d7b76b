"""Tries one call on a draft, in the sandbox's child process.

The call is written as a `test` block and that block is run, so the test that is handed back gives the same verdict.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Literal

from cc2.compiler.checking import CONTENTS
from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.inputs import read_json
from cc2.compiler.model import ExpectCall, ExpectCoalition, ExpectNever, PolicyTest, Program
from cc2.compiler.pipeline import analyze
from cc2.compiler.semantics import WITHHELD, show_atom, show_concrete_call, show_value
from cc2.compiler.source import Source, plain_text
from cc2.compiler.syntax import ListNode, LiteralNode, MapNode, Node, ParseError
from cc2.errors import BadInput
from cc2.runtime.gate import Finding, values_in
from cc2.runtime.gate.offline import try_last_call
from cc2.runtime.views import drafts

from .analysis import registry_at
from .caveats import VERBS, in_the_store, in_the_text

_PATH = "<the call>"
_TEST_LINE = re.compile(rf"(?:{'|'.join(CONTENTS['test'])})\s+[^\s(]")
_EXPECTED = re.compile(r"expect\s+:\w+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """A call to try, and what comes before it.

    `arguments` is a JSON object, or `name: value` pairs as in a test. Each of `earlier` is a call of the same agent,
    or any line of a test but a claim.
    """

    agent: str
    tool: str
    arguments: str = ""
    facts: dict[str, bool] = field(default_factory=dict)
    user: str = ""
    tenant: str = ""
    at: str = ""
    said: str = ""
    earlier: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialRule:
    """A rule that the call fails. `line` is None for a check that no line states, such as that of the tool's name."""

    effect: str
    text: str
    why: str
    message: str | None
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ValueRead:
    """Something that the rules read, and its value as text."""

    text: str
    value: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialResult:
    """The gate's verdict on a trial. `rules` decided it, and `observed` ones failed but stop nothing.

    `call` is the call as a line of `Trial.earlier`. `not_counted` explains each earlier call that was not allowed.
    `caveats` say why a real call could be judged otherwise.
    """

    outcome: Literal["allow", "deny", "escalate"]
    sentence: str
    call: str
    rules: list[TrialRule]
    observed: list[TrialRule]
    read: list[ValueRead]
    not_counted: list[str]
    caveats: list[str]
    test: str


def try_call(draft: drafts.Draft, trial: Trial, store_address: str | None) -> TrialResult:
    call = _call(trial.tool, trial.arguments)
    # Each line of the test's body, with the field that it came from.
    lines = [*_setting(trial), *(("The call", line) for line in _expectation(trial.agent, call).split("\n"))]
    program, test = _compiled(draft, lines)
    tried = try_last_call(program, {}, test)
    verdict, body = tried.verdict, [line for _, line in lines]
    for failure in tried.earlier_failures:
        if failure.got not in VERBS:
            raise BadInput(f"Earlier calls: {failure.message}")
    for span, got in [
        *((each.span, each.got) for each in tried.earlier_failures),
        (test.lines[-1].span, verdict.outcome),
    ]:
        assert span is not None
        body[span.line - 2] = _EXPECTED.sub(f"expect :{got}", body[span.line - 2], count=1)
    sentence = f"{verdict.subject} {VERBS[verdict.outcome]}"
    read = [*((f"args.{name}", value) for name, value in (verdict.arguments or {}).items()), *values_in(tried.evidence)]
    assert isinstance(test.lines[-1], ExpectCall)
    caveats = list(in_the_text(program, test.lines[-1], verdict.outcome))
    if store_address:
        caveats += in_the_store(registry_at(store_address), draft, program, test, verdict.outcome)
    return TrialResult(
        outcome=verdict.outcome,
        sentence=sentence,
        call=call.replace("\n", " "),
        rules=list(map(_rule, verdict.deciding)),
        observed=list(map(_rule, verdict.observed)),
        read=[ValueRead(text=text, value=_shown(value)) for text, value in read],
        not_counted=[
            f"{each.message}: {'; '.join(each.reasons)}" for each in tried.earlier_failures if each.got != "allow"
        ],
        caveats=caveats,
        test=_block(_unused_title(f"this {trial.tool} {VERBS[verdict.outcome]}", program), body),
    )


def _setting(trial: Trial) -> Iterator[tuple[str, str]]:
    if at := trial.at.strip():
        yield "Time", f"at {_written(at)}"
    if whose := {name: value for name in ("user", "tenant") if (value := getattr(trial, name).strip())}:
        yield "User", f'thread "main", {_pairs(whose)}'
    if trial.facts:
        yield "Facts", f"given {_pairs(trial.facts)}"
    if said := plain_text(trial.said).strip():
        yield "What the user said", f"say {_written(said)}"
    for number, typed in enumerate(plain_text(trial.earlier).split("\n"), 1):
        if line := typed.strip():
            whole = line.startswith("#") or _TEST_LINE.match(line)
            yield f"Earlier calls, line {number}", line if whole else _expectation(trial.agent, line)


def _expectation(agent: str, call: str) -> str:
    return f"expect :allow, {show_atom(agent)}, {call}"


def _call(tool: str, arguments: str) -> str:
    pairs = plain_text(arguments).strip()
    if pairs.startswith("{"):
        try:
            pairs = _from_json(read_json(pairs))[2:-1]
        except ParseError as error:
            raise BadInput(f"Arguments: {error.message}; {error.hint}") from None
    opening = show_concrete_call(tool, {})[:-1]
    return f"{opening}{', ' if pairs and not opening.endswith('(') else ''}{pairs})"


def _from_json(node: Node) -> str:
    if isinstance(node, MapNode):
        return "%{" + ", ".join(f"{_key(pair.key)}: {_from_json(pair.value)}" for pair in node.pairs) + "}"
    if isinstance(node, ListNode):
        return f"[{', '.join(map(_from_json, node.items))}]"
    assert isinstance(node, LiteralNode)
    return _written(node.value)


def _key(node: Node) -> str:
    assert isinstance(node, LiteralNode)
    return show_atom(str(node.value))[1:].replace("#{", "\\#{")


def _pairs(values: dict[str, str] | dict[str, bool]) -> str:
    return _written(values)[2:-1]


def _written(value: object) -> str:
    # In a string, these two characters would begin an interpolation.
    return show_value(value).replace("#{", "\\#{")


def _unused_title(title: str, program: Program) -> str:
    taken = {test.title for test in program.tests}
    return next(each for each in chain([title], (f"{title} ({number})" for number in count(2))) if each not in taken)


def _block(title: str, body: list[str]) -> str:
    return "\n".join([f"test {_written(title)} do", *(f"  {line}" for line in body), "end", ""])


def _compiled(draft: drafts.Draft, lines: list[tuple[str, str]]) -> tuple[Program, PolicyTest]:
    compilation = analyze([*draft.sources, Source(_PATH, _block(_PATH, [line for _, line in lines]))])
    if (program := compilation.program) is None:
        if analyze(draft.sources).program is None:
            raise BadInput("The program has errors. Mend them, and then try the call.")
        raise BadInput(_explained(next(each for each in compilation.diagnostics if each.severity == "error"), lines))
    tests = [test for test in program.tests if test.span and test.span.file == _PATH]
    if any(isinstance(line, ExpectNever | ExpectCoalition) for line in tests[0].lines):
        raise BadInput("Earlier calls: a claim is not a call. Write it in a `test` block in the editor.")
    last, first_of_call = tests[0].lines[-1], 2 + [name for name, _ in lines].index("The call")
    if len(tests) > 1 or not (isinstance(last, ExpectCall) and last.span and last.span.line == first_of_call):
        raise BadInput("Give one call's arguments, and one earlier call on each line.")
    return program, tests[0]


def _explained(error: Diagnostic, lines: list[tuple[str, str]]) -> str:
    line = error.span.line if error.span else 0
    name, _ = lines[max(0, min(line - 2, len(lines) - 1))]
    return f"{name}: {error.message}; {error.hint}"


def _shown(value: object) -> str:
    return "unknown" if value is None or value is WITHHELD else show_value(value)


def _rule(finding: Finding) -> TrialRule:
    return TrialRule(**{name: getattr(finding, name) for name in TrialRule.__dataclass_fields__})
