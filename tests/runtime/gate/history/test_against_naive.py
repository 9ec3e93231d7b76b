"""The gate's indexed answers are those of a reference that reads every call, on generated rules and threads."""

import json
import random
from collections import Counter

import pytest
import rfc8785

from cc2.compiler.semantics import CallLog, build_verdict_plan, show
from cc2.runtime.gate import CallEnded, Gate, ProposedCall, Situation, collect_evidence, log_event, rejudge
from tests.runtime.gate.history.naive import Call, Moment, Selection, both, compare, either, opposite, present, read
from tests.support.programs import program

TOOLS = ("a", "b", "c")
SCOPES = {"one": "/team/one", "two": "/team/two", "other": "/other"}
ENDINGS = {"returned": "returned", "raised": "raised", "unknown": "cut_off", "not_run": "not_run"}


def against_proposed(own, operator, other, swapped=False):
    def holds(moment, call, _):
        sides = read(call, *own.split(".")), read(moment.proposed, *other.split("."))
        return compare(operator, *(sides[::-1] if swapped else sides))

    return f"{other} {operator} it.{own}" if swapped else f"it.{own} {operator} {other}", holds


ON_ARGUMENTS = [
    against_proposed("args.k", "==", "args.k"),
    against_proposed("args.k", "==", "args.k", swapped=True),
    against_proposed("args.j", "==", "args.j"),
    against_proposed("args.j", "!=", "args.j"),
    *(against_proposed("args.n", each, "args.n", swapped) for each in ("<", "<=", ">", ">=") for swapped in (0, 1)),
    ("it.args.n >= 2", lambda _, call, __: compare(">=", read(call, "args", "n"), 2)),
    ('it.tool == "a"', lambda _, call, __: call.tool == "a"),
    ('it.agent != "two"', lambda _, call, __: call.agent != "two"),
    ('it.thread == "x"', lambda _, call, __: call.thread == "x"),
    ("args.n > 1", lambda moment, *_: compare(">", read(moment.proposed, "args", "n"), 1)),
    ("present(it.args.j)", lambda _, call, __: present(read(call, "args", "j"))),
    ("it.at >= now() - 20", lambda moment, call, _: call.at >= moment.proposed.at - 20),
    ("it.at > now() - 20", lambda moment, call, _: call.at > moment.proposed.at - 20),
    ("it.at < now() - 10", lambda moment, call, _: call.at < moment.proposed.at - 10),
    (
        "it.index > first(:c).index",
        lambda moment, call, _: compare(">", call.index, read(Selection(("c",)).first(moment), "index")),
    ),
]
# Each with the field of the result that a call must have.
ON_RESULTS = [
    (*against_proposed("result.k", "==", "args.k"), "k"),
    (*against_proposed("result.n", ">=", "args.n"), "n"),
    ("it.result.ok", lambda _, call, __: compare("==", read(call, "result", "ok"), True), "ok"),
    ("present(it.result.ok)", lambda _, call, __: present(read(call, "result", "ok")), None),
]
ON_OUTER = ("it.args.k == g.args.k", lambda _, call, g: compare("==", read(call, "args", "k"), read(g, "args", "k")))


def where(chance, needs, results, depth=0):
    shape = chance.choice(["atom"] * 4 + ["and"] * 4 + ["or", "not"]) if depth < 2 else "atom"
    if shape == "atom":
        if results and chance.random() < 0.3:
            text, holds, field = chance.choice(ON_RESULTS)
            needs.update([field] if field else [])
            return text, holds
        return chance.choice(ON_ARGUMENTS[:3] if chance.random() < 0.4 else ON_ARGUMENTS)
    (text, holds), (more, also) = where(chance, needs, results, depth + 1), ("", None)
    if shape == "not":
        return f"not ({text})", lambda *given: opposite(holds(*given))
    more, also = where(chance, needs, results, depth + 1)
    join = both if shape == "and" else either
    return f"({text} {shape} {more})", lambda *given: join(holds(*given), also(*given))


def selection(chance, results=True, fixed=None):
    """The text of the tools, the text of the options, and the reference."""
    found = Selection(chance.choice([("a",), ("b",), ("a", "b"), None]))
    options = ""
    if fixed or chance.random() < 0.85:
        text, found.where = fixed or where(chance, found.needs, results)
        options += f", where: {text}"
    if chance.random() < 0.6:
        found.within, found.across = chance.choice([0, 10, 30, 1000]), chance.random() < 0.5
        options += f", within: {found.within}" + ", across: :threads" * found.across
    return ":any" if found.tools is None else f"[:{', :'.join(found.tools)}]", options, found


def value(chance):
    """The text of an expression, and its reference."""
    function = chance.choice(["calls", "total", "signed", "called", "called", "first", "last", "history", "nested"])
    tools, options, found = selection(chance, results=function not in ("calls", "total", "signed"))
    if function in ("total", "signed"):
        signed = function == "signed"
        return f"total({tools}, :n{options}{', signed: true' * signed})", lambda at: found.total(at, signed=signed)
    if function in ("first", "last"):
        return f"{function}({tools}{options}).at", lambda at: getattr(getattr(found, function)(at), "at", None)
    if function == "history":
        text = f"for(g <- history({tools}{options}), do: g.args.id)"
        return text, lambda at: (calls := found.history(at)) and [call.args["id"] for call in calls]
    if function == "nested":
        inner_tools, inner_options, inner = selection(chance, fixed=ON_OUTER)

        def some(at):
            calls = found.history(at)
            return None if calls is None else either(*(inner.called(at, call) for call in calls))

        return f"any(g <- history({tools}{options}), called({inner_tools}{inner_options}))", some
    return f"{function}({tools}{options})", getattr(found, function)


def record(chance, odd, **usual):
    """Usual values, of which some are left out, null or of another type."""
    values = {name: chance.choice(choices) for name, choices in usual.items()}
    for name in [name for name in values if chance.random() < odd]:
        values[name] = chance.choice([None, 1, "1", True, -1, ["p"], ["p", 1], "drop"])
    return {name: each for name, each in values.items() if each != "drop"}


class World:
    """Three agents on two threads. The agent `one` has the rule, by itself or through its scope."""

    def __init__(self, text, in_scope):
        clause = f"govern do hard ({text}) == args.expected end"
        agents = (
            f'agent :{name}, scope: "{path}" do {clause * (name == "one" and not in_scope)} end'
            for name, path in SCOPES.items()
        )
        tools = "\n".join(f"capability :{tool}" for tool in TOOLS)
        source = "\n".join([f'scope "/" do {tools} end', f'scope "/team" do {clause * in_scope} end', *agents])
        self.program = program(source)
        self.gates = {name: Gate(build_verdict_plan(self.program, name)) for name in SCOPES}
        self.log = CallLog(self.gates["one"].tracked.indexes, agents=SCOPES)
        self.states = {name: self.gates["one"].state(thread=name, past=self.log) for name in "xy"}

    def append(self, thread, event):
        log_event(self.log, thread, event)
        self.states[thread].advance(event)

    def truth(self, call, expected):
        gate, state = self.gates["one"], self.states[call.thread]
        question = ProposedCall(call.tool, call.args | {"expected": expected}, Situation(now=call.at))
        verdict = gate.judge(state, question)
        evidence = json.loads(rfc8785.dumps(collect_evidence(gate, state, question, verdict=verdict)))
        statuses = [[(each.gate, each.status) for each in one.findings] for one in (verdict, rejudge(gate, evidence))]
        assert statuses[0] == statuses[1]
        return {(): True, (("hard", "false"),): False, (("hard", "unknown"),): None}[tuple(statuses[0])]


@pytest.mark.parametrize("seed", range(4))
def test_each_answer_is_that_of_the_reference_and_replays_from_its_evidence(seed):
    chance, seen = random.Random(seed), Counter()
    for _ in range(30):
        (text, reference), in_scope = value(chance), chance.random() < 0.5
        world, calls, now, odd = World(text, in_scope), [], 1000, chance.choice([0, 0, 0.03, 0.15])
        for number in range(chance.choice([12, 12, 70])):
            now += chance.choice([0, 1, 10, 10] + [-5] * (odd > 0.1))
            args = record(chance, odd, k="pq", j=[1, 1.0, 2], n=[0, 0.1, 0.2, 2, 5]) | {"id": number}
            call = Call(chance.choice(TOOLS), args, "one", chance.choice("xxy"), now, number)
            expected = reference(Moment(call, calls, ("one", "two") if in_scope else ("one",)))
            given = float(expected) if hasattr(expected, "limit_denominator") else expected
            if expected is None:
                assert {world.truth(call, each) for each in (0, True, [])} == {None}, (text, call, calls)
            else:
                assert world.truth(call, given) is True, (text, call, calls)
            seen[expected is None] += 1

            call.agent = chance.choice(["one", "one", "two", "other"])
            calls.append(call)
            question = ProposedCall(call.tool, args, Situation(now=now))
            world.append(call.thread, world.gates[call.agent].started(str(number), question))
            for each in [each for each in calls if each.status in ("running", "unknown") and chance.random() < 0.8]:
                each.status = chance.choice(["returned"] * (8 if odd else 40) + list(ENDINGS))
                result = record(chance, odd + 0.1, k="pq", n=[1, 3], ok=[True, False])
                each.result = chance.choice([result] * 5 + ["error: no such record", None])
                stored = json.dumps(result) if each.result is result and chance.random() < 0.3 else each.result
                world.append(each.thread, CallEnded(id=str(each.index), ending=ENDINGS[each.status], result=stored))
    assert seen[False] > seen[True] > 20


def test_a_selection_survives_printing_and_parsing():
    chance = random.Random(0)
    for _ in range(60):
        node = World(value(chance)[0], in_scope=False).program.agents["one"].clauses[0].condition.left
        assert World(show(node), in_scope=False).program.agents["one"].clauses[0].condition.left == node
