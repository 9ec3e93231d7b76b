"""What z3 proves of generated conditions on arithmetic and history holds in the real gate, after random calls."""

from random import Random

import pytest

from cc2.compiler.analysis import START
from cc2.compiler.analysis.never import NeverClaim, is_proved
from cc2.runtime.gate.offline.meaning_diff import compare_programs
from cc2.runtime.gate.offline.simulation import AgentGates, Simulation
from tests.compiler.analysis.revisions import publish
from tests.support.programs import program

WHERE = [
    None,
    "it.args.k == args.k",
    "it.args.n > 1",
    "it.args.k == args.k and it.args.n >= args.n",
    'default(it.args.k, "x") == "x"',
    'it.agent == "a"',
]
OF_RESULTS = ["it.result.n == args.n", "present(it.result.n)"]
WINDOWS = ["", ", within: hours(1)", ", within: hours(2)", *(f", within: hours({n}), across: :threads" for n in (1, 2))]
TOOLS = [":pay", ":pay", ":look", "[:pay, :look]", ":any"]
SHAPES = [
    "calls({counted}) <= {limit}",
    "total({tools}, :n{options}) <= {limit}",
    "total({tools}, :n{options}, signed: true) * 2 - args.n <= {limit}",
    "called({returned})",
    "not called({returned})",
    "last({returned}).result.n <= {limit}",
    "first({returned}).args.n == args.n",
    "length(history({returned})) < {limit}",
    "all(c <- history({returned}), c.args.n <= args.n + {limit})",
    "sum(for(c <- history({returned}), c.args.n > 0, do: c.args.n)) <= {limit}",
    "mentions(said() ++ history({returned}), args.k)",
    "max(default(args.n, 0), 1) / 2 <= {limit}",
]
RESULTS = [{"n": 1}, {"n": 2}, {"n": None}, {}, "x", '{"n": 1}', None]


def choices(chance):
    pools = {"shape": SHAPES, "tools": TOOLS, "where": WHERE, "result": [None, None, *OF_RESULTS], "window": WINDOWS}
    return {name: chance.choice(pool) for name, pool in (pools | {"limit": [1, 2, 3]}).items()}


def written(chosen):
    def options(*tests):
        where = " and ".join(filter(None, tests))
        return (f", where: {where}" if where else "") + chosen["window"]

    plain, tools = options(chosen["where"]), chosen["tools"]
    returned = tools + options(chosen["where"], chosen["result"])
    return chosen["shape"].format(**chosen, options=plain, counted=tools + plain, returned=returned)


def pair(chance):
    """A condition, and the same with one of its choices made again."""
    while True:
        old, part = choices(chance), chance.choice(["tools", "where", "result", "window", "window", "limit"])
        if written(old) != (new := written(old | {part: choices(chance)[part]})):
            return written(old), new


def text(clause, test=""):
    return f"""scope "/s" do
      capability :pay
      capability :look
      govern do {clause}, on: :pay end
    end
    agent :a, scope: "/s/a" do end
    agent :b, scope: "/s/b" do end
    {test}"""


def random_calls(chance, *worlds, only_allowed=False):
    """Yields the verdicts of the worlds on each call. The call is then made in all, unless it must be allowed."""
    for _ in range(7):
        thread, wait, agent = chance.choice("tttu"), chance.choice([0, 0, 1800, 3600, 5400]), chance.choice("aab")
        given = {"k": chance.choice(["x", "x", "y", None]), "n": chance.choice([0, 1, 1, 2, 2, -1, None])}
        tool, ending, result = chance.choice(["pay", "look"]), chance.randrange(8), chance.choice(RESULTS)
        for world in worlds:
            world.switch(thread)
            world.now += wait
            if ending == 2:
                world.say("x")
        calls = [
            world.proposed(tool, {key: value for key, value in given.items() if value is not None}) for world in worlds
        ]
        verdicts = [world.judge(agent, call) for world, call in zip(worlds, calls, strict=True)]
        yield agent, verdicts
        for world, call in zip(worlds, calls, strict=True) if verdicts[0].outcome != "deny" or not only_allowed else ():
            gate = world.gates.of(agent)
            world.record(started := world.started(agent, call))
            if ending:
                world.record(
                    gate.failed(world.state(agent), started) if ending == 1 else gate.returned(started, result)
                )


def differences(chance, old, new):
    gates, found = [AgentGates(each) for each in (old, new)], set()
    for _ in range(60):
        for _, verdicts in random_calls(chance, *(Simulation(each, START, "t") for each in gates)):
            found.add(tuple(verdict.outcome for verdict in verdicts))
    return {
        name for name, outcomes in (("looser", ("deny", "allow")), ("stricter", ("allow", "deny"))) if outcomes in found
    }


@pytest.mark.parametrize("seed", range(16))
def test_no_difference_that_the_gate_shows_is_proved_absent(seed):
    chance = Random(seed)
    conditions = pair(chance)
    old, new = (program(text(f"floor entrench({each})")) for each in conditions)

    comparison, seen = compare_programs(old, new).whole(), differences(chance, old, new)

    assert all(getattr(comparison, each) or each in comparison.open for each in seen), conditions
    assert "looser" not in seen or publish(old, new).refusals, conditions


@pytest.mark.parametrize("seed", range(16))
def test_no_claim_that_the_gate_refutes_is_proved(seed):
    chance = Random(seed)
    rule, kept = pair(chance)
    claim = f"{chance.choice(['calling(:pay) and ', ''])}not ({kept})"
    checked = program(text(f"hard {rule}", f'test "t" do expect :never, :a, {claim} end'))
    probing = text(f"hard {rule}").replace(
        '"/s/a" do', f'"/s/a" do govern mode: :observe do escalate when: {claim} end'
    )
    gates = AgentGates(program(probing))

    runs = (random_calls(chance, Simulation(gates, START, "t"), only_allowed=True) for _ in range(60))
    allowed = (verdict for run in runs for _, (verdict,) in run if verdict.outcome == "allow")
    is_refuted = any(finding.status == "true" for verdict in allowed for finding in verdict.observed)

    never = NeverClaim(checked, "a", checked.tests[0].lines[0].condition)
    assert not is_refuted or not all(is_proved(never, final) for final in never.final_calls), (rule, claim)
