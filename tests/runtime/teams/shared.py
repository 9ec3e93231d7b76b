"""A team that ships a build, with tools that a test can make fail or surprise it."""

from cc2 import Harness, Outcome
from cc2.compiler.prover import DEFAULT_LIMITS
from cc2.runtime.adapters.langgraph.testing import FakeChatModel
from cc2.runtime.review.replay import VerdictReplayer
from cc2.runtime.store.audit import certificates

WORLD = """
fact [:built, :tested, :live, :burnt]

agent :dev do
  view tools: [:build, :burn, :notes]
  capability :build, requires: not burnt(), sets: [:built], cost: 2
  capability :burn, sets: [:burnt], clears: [:built]
  capability :notes, cost: 1
end
agent :qa do
  view tools: [:verify]
  capability :verify, requires: built(), may_set: [:tested], fair: true, tries: 3
end
agent :stand_in do
  view tools: [:verify, :certify]
  capability :verify, requires: built(), may_set: [:tested], fair: true
  govern do hard args.version != "own", on: [:verify] end
end
agent :auditor do
  view tools: [:certify]
  capability :certify, requires: built(), sets: [:tested]
end
agent :ops do
  view tools: [:release]
  capability :release, requires: built(), sets: [:live]
  govern do
    hard args.version != "banned", on: [:release]
    escalate when: args.version == "big", on: [:release]
  end
end
environment :cache do
  capability :evict, requires: built() and not tested(), clears: [:built], times: 1
end
"""
TOOLS = ("build", "burn", "notes", "verify", "certify", "release")


def team(options=', runtime: "chat"', more=""):
    return f"""{WORLD}
coalition :ship, agents: [:dev, :qa, :ops], against: [:cache]{options} do
  ensure live()
  owns :dev, [&build/1, &burn/1]
  owns :qa, &verify/1
  owns :ops, &release/1
  floor entrench(implies(live(), tested()))
  {more}
end
"""


class Shop:
    """`surprises` has, by tool, what its next calls do instead: raise an error, await a function, or give a value."""

    def __init__(self, harness: Harness):
        self.harness, self.runs, self.done, self.surprises = harness, harness.runs, [], {}
        harness.install_tools(*map(self._tool, TOOLS))

    def _tool(self, task):
        async def work(version: str = "1"):
            """Does a part of the work."""
            self.done.append(task)
            surprise = self.surprises[task].pop(0) if self.surprises.get(task) else None
            if isinstance(surprise, Exception):
                raise surprise
            surprise = await surprise() if callable(surprise) else surprise
            return (
                surprise
                if isinstance(surprise, Outcome)
                else Outcome(facts={"tested": True} if task == "verify" else {})
            )

        work.__name__ = task
        return work

    async def chat(self, *turns):
        """A turn is a tool's name, a name with a version, a list of those, or a text with a space in it."""

        def reply(turn):
            if isinstance(turn, list):
                return list(map(reply, turn))
            if isinstance(turn, tuple):
                return {"name": turn[0], "args": {"version": turn[1]}}
            return turn if " " in turn else {"name": turn}

        self.model = FakeChatModel(responses=list(map(reply, turns)))
        self.harness.provide("model", self.model)
        return await self.harness.agents.invoke("ship", "Ship it")

    def told(self, turn):
        """What the model was told of its call in that turn."""
        return self.model.calls[turn + 1][-1].content

    async def approve(self, paused, **options):
        await self.runs.approve(paused.pending[0], **options)
        return await self.runs.resume(paused.run_id)

    async def running(self):
        (run,) = await self.runs.list(state="running")
        return run.id

    async def calls(self, run_id):
        return [(step.actor, step.tool, step.state) for step in await self.runs.steps(run_id) if step.kind == "call"]


def replays(harness):
    """The kind of every certificate, with the result of replaying it."""
    with harness.store.read() as tx:
        issued = certificates.search(tx, certificates.CertificateFilter(), limit=1000)
    replayer = VerdictReplayer(harness.runs.services.registry, DEFAULT_LIMITS)
    return {(each.kind, replayer.replay(each).result) for each in issued}
