"""Agreement with the answers recorded from the reference engine."""

from cc2.arith import epistemic, strategic
from cc2.arith.deontic import Norm
from cc2.arith.reflexive import Amend, Enact, Policy, Repeal, entrench, revise
from cc2.arith.supervision import TraceOutcome, monitor
from cc2.arith.temporal import TRUE, Always, And, Atom, Eventually, Next, Not, Or, Until, progress
from cc2.arith.wire import judge
from tests.arith.generators import partitioned
from tests.support.conformance import cases


def numbered(rung):
    recorded = cases(f"arith/{rung}.jsonl")
    assert recorded
    return [(f"line {line}", case["input"], case) for line, case in enumerate(recorded, 1)]


def formula(tree):
    if isinstance(tree, str):
        return Atom(tree)
    name, operands = tree[0], tuple(map(formula, tree[1:]))
    if name in ("and", "or"):
        return And(operands) if name == "and" else Or(operands)
    return {"not": Not, "next": Next, "always": Always, "eventually": Eventually, "until": Until}[name](*operands)


def where(tree, labels):
    return {index for index, atoms in enumerate(labels) if progress(formula(tree), atoms.__contains__) == TRUE}


def narrowed(actual, shape):
    """`actual` without the keys that `shape` lacks."""
    if isinstance(actual, dict) and isinstance(shape, dict):
        return {key: narrowed(actual[key], shape[key]) for key in shape}
    if isinstance(actual, list) and isinstance(shape, list) and len(actual) == len(shape):
        return list(map(narrowed, actual, shape))
    return actual


def test_govern():
    for line, request, case in numbered("govern"):
        certificate, exit_code = judge(request)
        assert (narrowed(certificate, case["expect"]), exit_code) == (case["expect"], case["exit"]), line


def test_temporal():
    for line, given, case in numbered("temporal"):
        report = monitor(formula(given["formula"]), [atoms.__contains__ for atoms in given["trace"]])
        assert (report.outcome is TraceOutcome.SATISFIED) == (case["expect"]["verdict"] == "satisfied"), line
        if (deadline := case["expect"]["decided_by"]) is not None:
            assert report.step is not None and report.step <= deadline, line


def game(agents, states):
    def successor(state, joint):
        index = 0
        for count, move in zip(states[state]["moves"], joint, strict=True):
            index = index * count + move
        return states[state]["next"][index]

    def moves(state, agent):
        return range(states[state]["moves"][agents.index(agent)])

    return strategic.Game(tuple(agents), tuple(range(len(states))), moves, successor)


def test_strategic():
    for line, given, case in numbered("strategic"):
        contest = game(given["agents"], given["states"]), given["coalition"]
        f, g = (where(given[name], [state["facts"] for state in given["states"]]) for name in "fg")
        assert case["expect"] == {
            "next": sorted(strategic.force(*contest, f)),
            "reach": sorted(strategic.reach(*contest, f)),
            "maintain": sorted(strategic.maintain(*contest, f)),
            "until": sorted(strategic.until(*contest, f, g)),
        }, line


def test_epistemic():
    for line, given, case in numbered("epistemic"):
        model, group = partitioned(given["cells"]), list(given["cells"])
        f, news = (where(given[name], given["worlds"]).__contains__ for name in ("f", "news"))
        assert case["expect"] == {
            "knows": epistemic.knows(model, "a", f),
            "believes": epistemic.believes(model, "a", f, given["theta"]),
            "route": epistemic.route(model, "a", f),
            "everyone": epistemic.everyone(model, group, f),
            "common": epistemic.common(model, group, f),
            "distributed": epistemic.distributed(model, group, f),
            "common_after_news": epistemic.common(epistemic.announce(model, news), group, f),
        }, line


def amendment(step):
    if step["op"] == "repeal":
        return Repeal(step["id"])
    return Enact(Norm(**step["item"])) if step["op"] == "enact" else Amend(step["id"], Norm(**step["item"]))


def test_reflexive():
    for line, given, case in numbered("reflexive"):
        core = Norm(**given["entrenched"])
        policy, accepted = entrench(Policy((core,)), core.id), []
        for step in given["amendments"]:
            revision = revise(policy, amendment(step))
            policy = revision.policy
            accepted.append(revision.accepted)
        remaining = sorted([norm.id, norm.modality, norm.priority] for norm in policy.norms)
        assert case["expect"] == {"accepted": accepted, "norms": remaining}, line
