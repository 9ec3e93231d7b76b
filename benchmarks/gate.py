"""One decision with 100 rules, beside cedarpy with a pre-parsed policy set for each tool."""

import cedarpy

from cc2.compiler.pipeline import analyze
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.compiler.source import Source
from cc2.runtime.gate.evidence import collect_evidence
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.questions import ProposedCall, Situation

from .measure import report, seconds_per_call

RULES = 100
ALLOWED = {"amount": 50, "region": "eu", "to": "care@acme.example"}
DENIED = {**ALLOWED, "amount": 1001}


def rule(index: int) -> tuple[str, str]:
    """The same rule in both languages."""
    return [
        (f"args.amount <= {1000 + index}", f"context.amount <= {1000 + index}"),
        (f'args.region in ["eu", "us", "r{index}"]', f'["eu", "us", "r{index}"].contains(context.region)'),
        (
            f'ends_with(args.to, "@acme.example") and args.amount > -{index}',
            f'context.to like "*@acme.example" && context.amount > -{index}',
        ),
        (f'user != "user{index}"', f'principal != User::"user{index}"'),
    ][index % 4]


def gate_for(tools: int) -> Gate:
    per_tool = RULES // tools
    lines = "\n".join(f"hard {rule(index)[0]}, on: [:tool{index // per_tool}]" for index in range(RULES))
    declared = "\n".join(f"capability :tool{index}" for index in range(tools))
    text = f"agent :clerk do\n{declared}\ngovern do\n{lines}\nend\nend"
    return Gate(build_verdict_plan(analyze([Source("clerk.cc2", text)]).require_program(), "clerk"))


def race(tools: int, arguments: dict[str, object], outcome: str) -> None:
    gate = gate_for(tools)
    state, situation = gate.state(), Situation(user="ann")
    forbids = (f"forbid(principal, action, resource) unless {{ {rule(index)[1]} }};" for index in range(RULES // tools))
    policies = cedarpy.PolicySet.from_str("permit(principal, action, resource);\n" + "\n".join(forbids))
    entities = cedarpy.Entities.from_json_str("[]")
    request = {
        "principal": 'User::"ann"',
        "action": 'Action::"tool0"',
        "resource": 'Tool::"tool0"',
        "context": arguments,
    }

    def ours() -> str:
        return gate.judge(state, ProposedCall("tool0", arguments, situation)).outcome

    def theirs() -> str:
        return "allow" if cedarpy.is_authorized(request, policies, entities).allowed else "deny"

    assert ours() == theirs() == outcome
    mine, cedar = seconds_per_call(ours, calls=1000), seconds_per_call(theirs, calls=1000)
    name = f"{outcome}, {RULES} rules over {tools} tool{'s' * (tools > 1)}: cedarpy / gate"
    report(name, cedar / mine, "x", at_least=4, detail=f"{mine * 1e6:.1f} µs, cedarpy {cedar * 1e6:.1f} µs")


def history() -> None:
    gate, call, timings = gate_for(10), ProposedCall("tool0", ALLOWED, Situation(user="ann")), []
    state = gate.state()

    def certified_call() -> None:
        gate.judge(state, call)
        collect_evidence(gate, state, call)
        state.advance(started := gate.started(str(state.position), call))
        state.advance(gate.returned(started, None))

    for earlier in (0, 20_000):
        for _ in range(earlier):
            certified_call()
        timings.append(seconds_per_call(certified_call, calls=200))
    detail = f"{timings[1] * 1e6:.1f} µs with evidence and events"
    report("a call after 20,000 others / on a new thread", timings[1] / timings[0], "x", at_most=1.5, detail=detail)


if __name__ == "__main__":
    for count in (10, 1):
        race(count, ALLOWED, "allow")
        race(count, DENIED, "deny")
    history()
