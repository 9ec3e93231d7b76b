"""A proof reads the arguments that a pipeline writes as the gate will."""

import pytest

from cc2 import Harness
from cc2.compiler.prover.playbook import Playbook
from cc2.compiler.prover.prove import prove
from cc2.compiler.semantics.evaluator import reader
from cc2.runtime.gate import CoalitionState
from cc2.runtime.gate.coalitions import CoalitionGate
from cc2.runtime.gate.questions import ProposedCall
from tests.support.programs import program


def text(rule, pipeline, options=""):
    return f"""
        fact [:sent, :checked]
        scope "/desk" do govern do {rule} end end
        agent :clerk, scope: "/desk/clerk" do capability :check, sets: :checked end
        agent :payer, scope: "/desk/payer" do capability :send, sets: :sent{options} end
        coalition :team, agents: [:clerk, :payer] do
          ensure sent()
          owns :clerk, &check/1
          owns :payer, &send/1
          compose {pipeline}
        end
    """


def gate_allows(checked):
    gates = CoalitionGate(checked, "team")
    thread = CoalitionState(gates)
    for number, call in enumerate(call for stage in gates.plan.compose.stages for call in stage):
        owner = "clerk" if call.tool == "check" else "payer"
        gate = gates.gate(owner)
        proposed = ProposedCall(call.tool, {name: reader(value)(None) for name, value in call.arguments.items()})
        if gate.judge(thread.of(owner), proposed).outcome == "deny":
            return False
        thread.advance(started := gate.started(str(number), proposed))
        thread.advance(gate.returned(started, None))
    return True


@pytest.mark.parametrize(
    ("rule", "denied", "allowed"),
    [
        ("hard args.n < 50", "send(n: 50)", "send(n: 49.5)"),
        ("hard args.n < 50", 'send(n: "4")', "send(n: 4)"),
        ("hard not (args.n >= 50)", "send(n: nil)", "send(n: -1)"),
        ("hard args.n < 50", "send(n: 1) |> send(n: 70)", "send(n: 1) |> send(n: 7)"),
        ("hard args.n < 50", "send(n: 1) & send(n: 70)", "send(n: 1) & send(n: 7)"),
        ("hard args.n < 50 or checked()", "send(n: 70) |> check()", "check() |> send(n: 70)"),
        ("hard args.urgent", "send(urgent: false)", "send(urgent: true)"),
        ("hard calls(:send) <= args.n", "send(n: 1) |> send(n: 1)", "send(n: 1) |> send(n: 2)"),
        ('hard args.to not in ["Zoë"]', 'send(to: "Zoë")', 'send(to: "Ana")'),
        ('hard args.to.city == "Oslo"', 'send(to: %{city: "Rome"})', 'send(to: %{city: "Oslo"})'),
        ('hard all(args.to, ends_with(it, ".no"))', 'send(to: ["a.no", "b.it"])', 'send(to: ["a.no"])'),
        ("hard length(args.to) <= 1", 'send(to: ["a", "b"])', 'send(to: "a")'),
        ("shield args.n < 50", "send(n: 70)", "send(n: 7)"),
        ("floor entrench(implies(sent(), args.n < 50))", "send(n: 70)", "send(n: 7)"),
        (
            "shield always(implies(args.n > 5, next(args.n < 5)))",
            "send(n: 6) |> send(n: 7)",
            "send(n: 1) |> send(n: 2)",
        ),
        ("hard total(:send, :n) <= 0.3", "send(n: 0.2) |> send(n: 0.2)", "send(n: 0.1) |> send(n: 0.2)"),
        ("hard total(:send, :n) <= 9", "send(n: 4) & send(n: 6)", "send(n: 4) |> send(n: 5)"),
        ("hard args.id == last(:check).args.id", "check(id: 1) |> send(id: 2)", "check(id: 1) |> send(id: 1)"),
        ("hard last(:check).args.id == 1", "send() |> check(id: 1)", "check(id: 2) |> check(id: 1) |> send()"),
    ],
)
def test_a_pipeline_is_refused_just_when_the_gate_denies_what_it_writes(rule, denied, allowed):
    for pipeline, admissible in ((denied, False), (allowed, True)):
        checked = program(text(f"{rule}, on: :send", pipeline))
        proof = prove(checked, "team")
        assert gate_allows(checked) is admissible
        assert proof.failed == ([] if admissible else ["compose"])
        assert not admissible or "can meet" not in str(proof.particular_assumptions)


@pytest.mark.parametrize(
    ("rule", "pipeline", "options"),
    [
        ("", "send(n: 70)", ", requires: args.n < 50"),
        ("hard args.n < 50 and args.to == input.to, on: :send", "send(n: 70, to: input.to)", ""),
        ("hard args.n < input.most and input.most < 9, on: :send", "send(n: 70)", ""),
        ("hard total(:send, :n) < 50, on: :send", "send(n: input.n) |> send(n: 70)", ""),
        ('hard all(args.to, it != "x"), on: :send', 'send(to: [input.to, "x"])', ""),
    ],
)
def test_what_is_written_refuses_a_step_whatever_the_rest_turns_out_to_be(rule, pipeline, options):
    assert prove(program(text(rule, pipeline, options)), "team").failed == ["compose"]


@pytest.mark.parametrize("pipeline", ["send()", "send(n: input.n)", "send(n: 70)", "check() |> send(n: result.n)"])
def test_a_condition_that_the_run_may_still_meet_is_listed(pipeline):
    proof = prove(program(text("hard args.n < 50 or input.trusted, on: :send", pipeline)), "team")
    assert proof.admissible
    assert proof.particular_assumptions == ["payer's send can meet `hard args.n < 50 or input.trusted, on: [:send]`"]


def test_a_step_that_the_opposition_can_get_denied_is_a_stall():
    stale = "environment :world do capability :expire, clears: :checked, times: 1 end"
    proof = prove(program(text("hard args.n < 50 or checked(), on: :send", "check() |> send(n: 70)") + stale), "team")
    assert [obligation.kind for obligation in proof.obligations] == ["stall"]


async def test_a_run_takes_the_call_of_a_stage_that_is_enabled(tmp_path):
    sent = []

    def send(n: int):
        sent.append(n)

    source = text("hard args.n > 5 or sent(), on: :send", "send(n: 1) & send(n: 7)")
    book = Playbook(program(source), "team")
    assert book.next_step(book.start({})) == ("payer", "send")
    (tmp_path / "desk.cc2").write_text(source)
    async with Harness() as harness:
        harness.install_tools(send)
        await harness.publish(tmp_path / "desk.cc2")
        await harness.agents.invoke("team", {})
    assert sent == [7, 1]
