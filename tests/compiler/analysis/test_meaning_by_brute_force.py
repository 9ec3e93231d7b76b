"""What the solver proves is put to the real gate, on every short run or on many random ones."""

import itertools
import os
import random
from collections import Counter
from dataclasses import replace

from cc2.compiler.analysis.diff.verdicts.counterexample_search import SEVERITIES
from cc2.compiler.analysis.satisfiability import satisfiable
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import AgentPlan, Capability, Clause, FactPlan, Program
from cc2.compiler.semantics.evaluator import condition
from cc2.compiler.semantics.invariants import invariant_of
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.offline.meaning_diff import compare
from cc2.runtime.gate.questions import EndOfRun, ProposedCall, Situation
from cc2.runtime.gate.thread.events import CallEnded, Moved, Outcome, RunStarted
from tests.compiler.analysis.revisions import publish
from tests.runtime.gate import generate

ROUNDS = int(os.environ.get("CC2_ROUNDS", "1"))


def mutated(rng, node, fresh):
    """A condition near enough to the given one that either may imply the other."""
    if rng.random() < 0.6:
        match node:
            case ex.Negation() | ex.TemporalAlways() | ex.TemporalEventually() | ex.TemporalNext():
                return replace(node, operand=mutated(rng, node.operand, fresh))
            case ex.Conjunction() | ex.Disjunction():
                return replace(node, operands=(node.operands[1], mutated(rng, node.operands[0], fresh)))
            case ex.Implies() | ex.TemporalUntil():
                return replace(node, right=mutated(rng, node.right, fresh))
            case ex.Quantified():
                other = replace(
                    node, body=mutated(rng, node.body, lambda: generate.condition(rng, 0, data=1, inside=True))
                )
                return rng.choice([other, other, replace(node, quantifier="all"), replace(node, quantifier="any")])
            case ex.Compare("in", _, ex.ListOf(items)):
                return replace(node, right=ex.ListOf(rng.choice([items[1:], (*items, ex.Number(3))])))
            case ex.Compare():
                return replace(node, operator=rng.choice(["==", "!=", "<", "<=", ">=", "starts_with", "contains"]))
    other = fresh()
    twisted = ex.Conjunction((ex.Disjunction((node, other)), ex.Negation(other)))
    return rng.choice(
        [
            ex.Conjunction((node, other)),
            ex.Disjunction((node, other)),
            twisted,
            twisted,
            ex.Negation(ex.Negation(node)),
            other,
        ]
    )


def with_floors(floors, *, initially):
    capabilities = {"pay": Capability(name="pay", cost=1, confidence=0.7), "look": Capability(name="look")}
    agent = AgentPlan(name="a", revision="1", scope="/a", capabilities=capabilities, clauses=tuple(floors))
    facts = {name: FactPlan(name=name, initially=initially, known_to=() if name == "r" else None) for name in "pqr"}
    return Program(facts=facts, agents={"a": agent})


def gates_of(*programs):
    return [Gate(replace(build_verdict_plan(each, "a"), facts=each.facts)) for each in programs]


def random_history(rng, gate):
    events = [RunStarted(facts={name: rng.choice([True, False, None, 0.9]) for name in generate.FACTS})]
    for index in range(rng.randrange(3)):
        started = gate.started(str(index), ProposedCall(rng.choice(generate.TOOLS), generate.arguments(rng)))
        events += [started, gate.returned(started, generate.value(rng))]
    return events


def random_call(rng):
    tool = rng.choice([*generate.TOOLS, "other"])
    return ProposedCall(tool, generate.arguments(rng), Situation(user=generate.value(rng)))


def test_an_accepted_floor_over_data_denies_all_that_the_old_one_did():
    seen = Counter()
    for seed in range(150 * ROUNDS):
        rng = random.Random(seed)
        old = Clause(kind="floor", condition=generate.condition(rng, data=0.9), on=generate.covering(rng))
        new = replace(old, condition=mutated(rng, old.condition, lambda rng=rng: generate.condition(rng, 1, data=0.9)))
        new = replace(new, on=generate.covering(rng)) if rng.random() < 0.15 else new
        programs = [with_floors([floor], initially=None) for floor in (old, new)]
        if refusals := publish(*programs).refusals:
            seen["refused" if refusals[0].witness else "undecided"] += 1
            continue
        seen["accepted"] += 1
        gates = gates_of(*programs)
        for _ in range(15):
            events = random_history(rng, gates[0])
            states = [gate.state(events) for gate in gates]
            for call in (random_call(rng) for _ in range(15)):
                before, after = (gate.judge(state, call).outcome for gate, state in zip(gates, states, strict=True))
                assert (before, after) != ("deny", "allow"), (seed, events, call)
    assert min(seen["accepted"], seen["refused"]) > 40
    assert seen["undecided"] <= seen.total() // 50, seen


def weaker_somewhere(gates, *, length):
    """Whether some run lets through, or lets end, what only the old floors forbid."""
    worlds = [dict(zip("pq", values, strict=True), r=False) for values in itertools.product((True, False), repeat=2)]

    def search(events, depth):
        states = [gate.state(events) for gate in gates]
        broken, unmet = [], []
        for gate, state in zip(gates, states, strict=True):
            findings = gate.judge(state, EndOfRun()).findings
            broken.append(any(finding.status == "violated" for finding in findings))
            unmet.append(bool(findings))
        if broken[1]:
            return False
        if broken[0] or unmet == [True, False]:
            return True
        return depth > 0 and any(search([*events, *step], depth - 1) for step in steps(len(events)))

    def steps(number):
        for world in worlds:
            yield [Moved(actor="world", move="stir", changes=world)]
            started = replace(
                gates[0].started(str(number), ProposedCall("pay")), could_set=("p", "q"), could_clear=("p", "q")
            )
            yield [started, CallEnded(id=started.id, changes=world)]

    return any(search([RunStarted(facts=world)], length) for world in worlds)


def over_two_facts(node):
    if isinstance(node, ex.Fact):
        return ex.Fact("p") if node.name == "r" else node
    if isinstance(node, ex.Conjunction | ex.Disjunction):
        return replace(node, operands=tuple(map(over_two_facts, node.operands)))
    return type(node)(*map(over_two_facts, ex.children(node)))


def test_a_floor_over_time_is_refused_exactly_when_some_run_shows_it_weaker():
    seen = Counter()
    for seed in range(80 * ROUNDS):
        rng = random.Random(seed)

        def fresh(rng=rng):
            return generate.formula(rng, 1, data=0, knows=False)

        old = generate.formula(rng, data=0, knows=False)
        new = [mutated(rng, old, fresh), *[fresh()] * rng.randrange(2)]
        on = rng.choice([None, None, ("pay",)])
        if on and any(map(invariant_of, (old, *new))):
            on = None
        floors = [
            [Clause(kind="floor", condition=over_two_facts(each), on=on) for each in side] for side in ([old], new)
        ]
        programs = [with_floors(side, initially=False) for side in floors]
        refusals = publish(*programs).refusals
        length = len(refusals[0].witness.steps) - 1 if refusals else 2
        assert weaker_somewhere(gates_of(*programs), length=length) == bool(refusals), seed
        seen[bool(refusals)] += 1
    assert min(seen.values()) > 20


def revised(rng, plan):
    clauses, roll = [rule.clause for rule in plan.rules], rng.random()
    if roll < 0.15:
        return replace(plan, capabilities={**plan.capabilities, "pay": generate.capability(rng, "pay")})
    if roll < 0.25:
        return replace(plan, facts={**plan.facts, "p": generate.fact(rng, "p")})
    if roll < 0.35:
        changed = replace(plan.capabilities["look"], cost=1, confidence=0.6)
        return replace(plan, capabilities={**plan.capabilities, "look": changed})
    last = clauses.pop()
    if last.kind == "budget":
        clauses.append(replace(last, calls=rng.randrange(2, 6), on=generate.covering(rng)))
    elif roll < 0.9:
        clauses.append(replace(last, condition=mutated(rng, last.condition, lambda: generate.condition(rng, 1))))
    return replace(plan, rules=generate.rules(clauses))


def differences(rng, plans):
    """Plays one random run under both plans, and yields which way each verdict differs."""
    gates = [Gate(plan) for plan in plans]
    states = [gate.state() for gate in gates]
    for index in range(5):
        if rng.random() < 0.4:
            moved = Moved(actor="world", move="stir", changes={rng.choice(generate.FACTS): rng.random() < 0.5})
            for state in states:
                state.advance(moved)
        for question in (EndOfRun(), call := random_call(rng)):
            old, new = (
                SEVERITIES.index(gate.judge(state, question).outcome) for gate, state in zip(gates, states, strict=True)
            )
            yield from ["looser"] * (new < old) + ["stricter"] * (new > old)
        if 2 not in (old, new):
            result, news = generate.value(rng), {name: rng.random() < 0.5 for name in generate.FACTS}
            for gate, state in zip(gates, states, strict=True):
                may = gate.capability(call.tool)
                facts = {name: to for name, to in news.items() if name in (may.may_set if to else may.may_clear)}
                state.advance(started := gate.started(str(index), call))
                state.advance(gate.returned(started, Outcome(result, facts=facts)))


def test_no_run_shows_a_difference_that_a_comparison_ruled_out():
    seen = Counter()
    for seed in range(70 * ROUNDS):
        rng = random.Random(seed)
        old = generate.plan(rng)
        new = revised(rng, old)
        comparison = compare(old, new)
        seen[comparison.relation] += 1
        possible = {name for name in ("looser", "stricter") if getattr(comparison, name) or name in comparison.open}
        for _ in range(40):
            assert set(differences(rng, (old, new))) <= possible, (seed, comparison.relation)
    assert all(seen[relation] > 3 for relation in ("equivalent", "looser", "stricter", "both")), seen
    assert seen["undecided"] <= seen.total() // 5, seen


def test_a_condition_that_the_gate_finds_true_is_never_called_unsatisfiable():
    (gate,), never = gates_of(with_floors([], initially=None)), 0
    for seed in range(200 * ROUNDS):
        rng = random.Random(seed)
        first = generate.condition(rng, 1, data=0.9)
        node = ex.Conjunction(
            (first, ex.Negation(mutated(rng, first, lambda rng=rng: generate.condition(rng, 1, data=0.9))))
        )
        if not satisfiable(node):
            never += 1
            for _ in range(100):
                call = random_call(rng)
                frame = gate.call_frame(gate.state(random_history(rng, gate)), call, gate.checks(call.tool, None))
                assert condition(node)(frame) is not True, seed
    assert never > 30
