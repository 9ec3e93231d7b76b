"""Every reading of a built-in agrees with every other. The cases are generated from the table."""

import itertools
import random
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from functools import cache

import pytest

from cc2.compiler.analysis.bounds import bounds_for
from cc2.compiler.analysis.smt.calls import UnknownLog
from cc2.compiler.analysis.smt.encoder import StateEncoder
from cc2.compiler.analysis.smt.solver import any_of, not_
from cc2.compiler.analysis.smt.state import SmtContext, SymbolicHistory
from cc2.compiler.analysis.smt.symbolic_step import SymbolicStep
from cc2.compiler.analysis.witnesses import evaluate
from cc2.compiler.model import codec
from cc2.compiler.model.plans import Capability, Clause
from cc2.compiler.pipeline import CompileError
from cc2.compiler.semantics.builtins.record import Polarity
from cc2.compiler.semantics.builtins.table import BUILTINS
from cc2.compiler.semantics.evaluator import reader
from cc2.compiler.semantics.history import RunningSum
from cc2.compiler.semantics.polarity import helpful_changes
from cc2.compiler.semantics.printing import show
from cc2.compiler.semantics.reads import reads_of
from cc2.compiler.semantics.values import WITHHELD
from cc2.runtime.gate.evidence import rejudge
from cc2.runtime.gate.questions import ProposedCall, Situation
from cc2.runtime.gate.thread.events import Moved, RunStarted
from tests.compiler.semantics.cases import TOOLS, TRUTHS, cases, exact, reads_the_run, written
from tests.compiler.semantics.references import REFERENCES, equal
from tests.runtime.gate.threads import Thread, agent_text, plan_of
from tests.support.programs import program

TEMPORAL = ("always", "never", "eventually", "next", "until", "at_start")
OVER_TIME = [BUILTINS[name] for name in TEMPORAL]
MEASURES = [builtin for builtin in BUILTINS.values() if builtin.score]
# These read a log of calls, and tests/runtime/gate/history has their reference.
OF_THE_PAST = [BUILTINS[name] for name in ("history", "first", "called", "said")]
# A secret cannot stand in a condition.
IN_ONE_STATE = [
    each for each in BUILTINS.values() if each not in (*OVER_TIME, *MEASURES, *OF_THE_PAST, BUILTINS["secret"])
]


def for_each(builtins):
    return pytest.mark.parametrize("builtin", builtins, ids=lambda builtin: builtin.name)


@cache
def plan(clause, hidden=()):
    facts = [f"fact :{name}, initially: :unknown{', known_to: [:other]' * (name in hidden)}" for name in "fg"]
    tools = [f"capability :{tool}, cost: {cost}, confidence: {sure}" for tool, (cost, sure) in TOOLS.items()]
    return plan_of(agent_text(clause, "\n".join(tools), "\n".join([*facts, "agent :other do end"])))


def as_condition(builtin, text):
    """A condition that is true exactly when the text has the value in `args.expected`, unless it is one already."""
    return text if builtin.result == "boolean" else f"{text} == args.expected"


def node_of(clause):
    return plan(clause).rules[0].clause.condition


def inexact(value):
    if isinstance(value, list):
        return [inexact(item) for item in value]
    if isinstance(value, dict):
        return {key: inexact(item) for key, item in value.items()}
    return (int(value) if value.denominator == 1 else float(value)) if isinstance(value, Fraction) else value


def thread_and_call(builtin, case):
    """A thread that has made the case's earlier calls under the built-in as a `hard` rule, and the proposed call."""
    thread = Thread(plan(f"hard {as_condition(builtin, case.text)}", case.run.hidden))
    thread.append(RunStarted(facts=case.run.facts))
    *earlier, proposed = case.run.calls
    for call in earlier:
        thread.append(thread.gate.returned(thread.start(call.tool, **call.args), call.result))
    return thread, ProposedCall(
        proposed.tool, proposed.args | {"expected": inexact(case.expected)}, Situation(now=case.run.now)
    )


def frame_of(thread, call):
    return thread.gate.call_frame(thread.state, call, thread.gate.checks(call.tool, None))


def value_node(builtin, case):
    condition = node_of(f"hard {as_condition(builtin, case.text)}")
    return condition if builtin.result == "boolean" else condition.left


def gate_value(builtin, case):
    return exact(reader(value_node(builtin, case))(frame_of(*thread_and_call(builtin, case))))


def truth_of(verdict):
    return {"false": False, "unknown": None}[verdict.findings[0].status] if verdict.findings else True


@cache
def checked_cases(builtin):
    """Those that the type checker accepts: it refuses a few of the literals, such as a list of mixed types."""

    @cache
    def compiles(text):
        try:
            return bool(plan(f"hard {as_condition(builtin, text)}"))
        except CompileError:
            return False

    assert compiles(cases(builtin)[0].text)
    return [case for case in cases(builtin) if compiles(case.text)]


def some_cases(builtin, count):
    """Up to `count` for each answer, so that a rare answer is not left out."""
    by_answer = defaultdict(list)
    for case in checked_cases(builtin):
        by_answer[case.expected if case.expected is None or type(case.expected) is bool else "a value"].append(case)
    chance = random.Random(0)
    return [case for alike in by_answer.values() for case in chance.sample(alike, min(count, len(alike)))]


def test_every_builtin_has_a_reference():
    assert sorted([*REFERENCES, *(each.name for each in OF_THE_PAST)]) == sorted(BUILTINS)


@for_each(IN_ONE_STATE)
def test_the_evaluator_agrees_with_the_reference(builtin):
    for case in checked_cases(builtin):
        value = gate_value(builtin, case)
        assert repr(value) == repr(case.expected) or equal(value, case.expected), case
        assert not (builtin.never_negative and value is not None and value < 0)


@for_each(IN_ONE_STATE)
def test_the_verdict_follows_the_reference_and_its_evidence_replays(builtin):
    for case in some_cases(builtin, 20):
        thread, call = thread_and_call(builtin, case)
        expected = (
            case.expected if builtin.result == "boolean" else equal(case.expected, exact(call.arguments["expected"]))
        )
        assert truth_of(thread.judge(call)) is expected, case
        assert truth_of(rejudge(thread.gate, thread.decisions[-1])) is expected, case


class ConcreteState(StateEncoder):
    """A real frame as z3 terms."""

    @property
    def is_exact(self):
        """Whether nothing was left to the solver, as the result of an uninterpreted function is."""
        return not self.context.values.read

    @staticmethod
    def of(frame):
        context = SmtContext(TOOLS)
        constant, real, tally = context.values.constant, context.solver.real, frame.tally
        facts = {name: context.constant_fact(truth) for name, truth in frame.facts.items()}
        facts |= {name: facts[name]._replace(belief=real(exact(belief))) for name, belief in frame.beliefs.items()}
        history = SymbolicHistory(
            calls=lambda tool: real(tally.calls.get(tool, 0)),
            spent=lambda tool: real(tally.spent.get(tool, 0)),
            total=lambda *key: total(tally.totals.get(key[:2], RunningSum()).value(signed=key[2])),
            last=lambda tool, part: constant(frame.last[tool].get(part) if tool in frame.last else WITHHELD),
            result=lambda: constant(frame.result),
            confidence=real(exact(frame.confidence)),
            log=replace(UnknownLog(context.values, context.tools).view(), now=real(exact(frame.now))),
        )

        def total(value):
            return replace(constant(value or 0), kinds={"number": value is not None})

        def calling(tool):
            return tool == frame.tool

        history = history.with_call(context, calling, lambda name: constant(frame.args.get(name)), real(frame.cost))
        return ConcreteState(
            context, facts, frame.hidden.__contains__, calling, {"args": constant(frame.args)}, history
        )


def has_truth(kleene, truth):
    return not_(any_of(*kleene)) if truth is None else kleene.true if truth else kleene.false


@for_each(IN_ONE_STATE)
def test_z3_admits_the_answer_of_the_gate_and_no_other_unless_uninterpreted(builtin):
    for case in some_cases(builtin, 6):
        thread, call = thread_and_call(builtin, case)
        state = ConcreteState.of(frame_of(thread, call))
        agrees = has_truth(state.truth(thread.gate.plan.rules[0].clause.condition), truth_of(thread.judge(call)))
        state.context.finish()
        assert state.context.solver.solve(agrees) is not None, case
        assert not state.is_exact or state.context.solver.solve(not_(agrees)) is None, case


# z3 knows these by samples alone, which suit the conditions that people write. test_history_diffs.py has those.
SAMPLED = ("split", "number", "time", "hour", "weekday", "date")


@for_each([each for each in IN_ONE_STATE if each.name not in SAMPLED])
def test_the_gate_confirms_what_z3_finds_for_each_truth(builtin):
    case = checked_cases(builtin)[0]
    condition = node_of(f"hard {as_condition(builtin, case.text)}")

    def found(truth, bound):
        step = SymbolicStep(TOOLS, maybe_unknown="fg", private="fg", bound=bound)
        kleene = step.state.truth(condition)
        step.context.finish()
        solution = step.solver.solve_readably(step.is_call, has_truth(kleene, truth))
        return solution and step.concrete(solution)

    # No example has an argument that is withheld, for which alone `present` is unknown.
    for truth in (True, False) if builtin.name == "present" else TRUTHS:
        example = next(filter(None, (found(truth, bound) for bound in bounds_for([condition]))), None)
        assert example is not None or truth is None
        assert example is None or evaluate(condition, example) is truth, (truth, example)


def height(value):
    return TRUTHS.index(value) if value is None or type(value) is bool else value


@for_each([each for each in IN_ONE_STATE if any(one.polarity is not Polarity.MIXED for one in each.parameters)])
def test_the_result_follows_each_argument_as_its_polarity_says(builtin):
    for index, parameter in enumerate(builtin.parameters):
        if parameter.polarity is Polarity.MIXED:
            continue
        lines = defaultdict(list)
        for case in (each for each in checked_cases(builtin) if index < len(each.arguments)):
            rank, others = case.arguments[index].rank, case.arguments[:index] + case.arguments[index + 1 :]
            if rank is not None and (type(case.expected) is Fraction or builtin.result == "boolean"):
                lines[repr((others, case.run.facts, case.run.hidden))].append((rank, height(gate_value(builtin, case))))
        results = [[result for _, result in sorted(line)] for line in lines.values()]
        assert any(len(set(line)) > 1 for line in results)
        assert all(line == sorted(line, reverse=parameter.polarity is Polarity.NEGATIVE) for line in results)


def _more(counts, key):
    return counts | {key: counts.get(key, 0) + 1}


# A frame in which one read is higher.
RAISED = {
    "belief": lambda frame, read: frame.after({read.name: True}),
    "knowledge": lambda frame, read: replace(frame, hidden=frame.hidden - {read.name}),
    "calling": lambda frame, read: replace(frame, tool=read.name),
    "calls": lambda frame, read: replace(frame, tally=replace(frame.tally, calls=_more(frame.tally.calls, read.name))),
    "spent": lambda frame, read: replace(frame, cost=frame.cost + 1),
    "confidence": lambda frame, read: replace(frame, confidence=1),
}


@for_each([BUILTINS[name] for name in REFERENCES if BUILTINS[name] in IN_ONE_STATE and reads_the_run(BUILTINS[name])])
def test_the_result_follows_what_it_reads_as_the_polarity_analysis_says(builtin):
    moved = 0
    for case in checked_cases(builtin):
        node, frame = value_node(builtin, case), frame_of(*thread_and_call(builtin, case))
        for read in reads_of(node):
            raised = RAISED.get(read.source, lambda frame, _: frame)(frame, read)
            if (before := reader(node)(frame)) != (after := reader(node)(raised)):
                moved += 1
                assert (read, height(after) > height(before)) in helpful_changes(node), case
    assert moved or builtin.name in ("total", "last", "now")


def over_time(builtin):
    return written(builtin, ["f()", "g()"][: len(builtin.parameters)])


def meets_shield(builtin, states):
    thread = Thread(plan(f"shield {over_time(builtin)}"), [RunStarted(facts=states[0])])
    for facts in states[1:]:
        # A move that changes nothing is still a state.
        thread.append(Moved(actor="other", move="move", changes=facts))
    return thread.finish().outcome == "allow"


@for_each(OVER_TIME)
def test_a_monitor_agrees_with_the_reference_and_with_its_polarity(builtin):
    names = "fg"[: len(builtin.parameters)]
    possible = [dict(zip(names, each, strict=True)) for each in itertools.product([False, True], repeat=len(names))]
    for states in (list(each) for size in (1, 2, 3) for each in itertools.product(possible, repeat=size)):
        met = meets_shield(builtin, states)
        assert met is REFERENCES[builtin.name](*([state[name] for state in states] for name in names)), states
        for (name, parameter), at in itertools.product(zip(names, builtin.parameters, strict=True), range(len(states))):
            helped = states[at] | {name: parameter.polarity is Polarity.POSITIVE}
            assert not met or meets_shield(builtin, [*states[:at], helped, *states[at + 1 :]])


@for_each(MEASURES)
def test_a_measure_agrees_with_the_reference(builtin):
    tools = [Capability(name="t", cost=n, latency=7 - 2 * n, confidence=1 / 2**n) for n in range(3)]
    for option in (each for size in (1, 2) for each in itertools.product(tools, repeat=size)):
        assert builtin.score(option) == REFERENCES[builtin.name](option)


@for_each([each for each in BUILTINS.values() if each not in OF_THE_PAST])
def test_a_use_survives_printing_parsing_and_storing(builtin):
    def parsed(text):
        if builtin.name == "secret":
            return program(f"agent :a do plugin :p, key: {text} end").agents["a"].composition.plugins["p"].config["key"]
        return node_of(f"prefer {text}" if builtin.score else f"shield {text}")

    if builtin in IN_ONE_STATE:
        texts = {as_condition(builtin, case.text) for case in some_cases(builtin, 5)}
        texts |= {f"not ({text}) or ({text}) == true" for text in sorted(texts)[:1]}
    else:
        texts = {over_time(builtin) if builtin in OVER_TIME else builtin.example}
    for node in map(parsed, texts):
        assert parsed(show(node)) == node
        assert codec.decode(Clause, codec.encode(Clause(kind="hard", condition=node))).condition == node
