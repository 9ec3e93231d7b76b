"""A thread that tests drive by hand."""

import json

import rfc8785

from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.runtime.gate.evidence import collect_evidence, rejudge
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.questions import EndOfRun, ProposedCall, Situation
from cc2.runtime.gate.thread.events import event_from_json, event_to_json
from tests.support.programs import program


class Thread:
    """Every event passes through JSON, and every verdict is reached a second time from its evidence."""

    def __init__(self, plan, events=(), **situation):
        self.gate, self.situation = Gate(plan), Situation(**situation)
        self.events, self.decisions = list(events), []
        self.state = self.gate.state(events)

    def append(self, event):
        stored = event_from_json(json.loads(json.dumps(event_to_json(event), allow_nan=False)))
        assert stored == event
        self.events.append(stored)
        self.state.advance(stored)
        return stored

    def judge(self, question, *, approved=False):
        verdict = self.gate.judge(self.state, question, approved=approved)
        self.decisions.append(
            json.loads(rfc8785.dumps(collect_evidence(self.gate, self.state, question, approved=approved)))
        )
        again = rejudge(self.gate, self.decisions[-1])
        assert (again.outcome, again.gates) == (verdict.outcome, verdict.gates)
        return verdict

    def ask(self, tool, /, **arguments):
        return self.judge(ProposedCall(tool, arguments, self.situation))

    def start(self, tool, /, **arguments):
        return self.append(self.gate.started(f"c{len(self.events)}", ProposedCall(tool, arguments, self.situation)))

    def call(self, tool, returns=None, /, **arguments):
        """The outcome. An allowed call returns at once."""
        outcome = self.ask(tool, **arguments).outcome
        if outcome == "allow":
            self.append(self.gate.returned(self.start(tool, **arguments), returns))
        return outcome

    def finish(self):
        return self.judge(EndOfRun(self.situation))


def agent_text(govern, declared="capability :pay", facts=""):
    return f"{facts}\nagent :a do\n{declared}\ngovern do\n{govern}\nend\nend\n"


def plan_of(text, name="a"):
    return build_verdict_plan(program(text), name)


def thread(govern, declared="capability :pay", facts="", **situation):
    return Thread(plan_of(agent_text(govern, declared, facts)), **situation)
