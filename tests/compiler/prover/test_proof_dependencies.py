import random
from dataclasses import replace

from cc2.compiler.model import codec
from cc2.compiler.model.plans import Capability, EnvironmentPlan
from cc2.compiler.prover.dependencies import Dependencies, depends_on
from cc2.compiler.prover.prove import prove
from tests.compiler.prover.generate import program_text
from tests.support.programs import program

TEXT = """
fact [:built, :stormy, :aside]
agent :dev do
  capability :build, sets: [:built]
end
agent :bystander do
  capability :doodle, sets: [:aside]
end
environment :ci do
  capability :evict, requires: stormy(), clears: [:built], times: 1
end
coalition :team, agents: [:dev] do
  ensure built()
end
coalition :other, agents: [:dev] do
  ensure built()
  floor entrench(never(stormy()))
end
coalition :apart, agents: [:bystander] do
  ensure aside()
  floor entrench(never(stormy()))
end
"""


def test_a_proof_reads_only_what_can_bear_on_it():
    checked = program(TEXT)
    reads = depends_on(checked, "team")
    assert (reads.actors, reads.facts) == (("ci", "dev"), ("built", "stormy"))
    assert not reads.reads_actor("bystander", checked.agents["bystander"].capabilities.values())
    assert reads.reads_actor("newcomer", [Capability(name="brew", sets=("stormy",))])
    assert [name for name, one in sorted(checked.coalitions.items()) if reads.reads_coalition(one)] == ["other", "team"]
    assert codec.decode(Dependencies, codec.encode(reads)) == reads


def test_a_newcomer_that_the_proof_does_not_read_leaves_it_admissible():
    ignored = 0
    for seed in range(140):
        checked = program(program_text(seed))
        effect = {random.Random(seed).choice(["sets", "clears"]): (random.Random(seed).choice("xyz"),)}
        move = Capability(name="stir", **effect)
        if not depends_on(checked, "team").reads_actor("newcomer", [move]) and prove(checked, "team").admissible:
            newcomer = EnvironmentPlan(name="newcomer", capabilities={"stir": move})
            assert prove(
                replace(checked, environments={**checked.environments, "newcomer": newcomer}), "team"
            ).admissible
            ignored += 1
    assert ignored > 2
