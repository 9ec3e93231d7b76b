"""The counts against those of a model that sees only the calls that the test makes, and reads no certificate."""

import random
from collections import Counter, defaultdict
from contextlib import ExitStack

from sqlalchemy import text

from cc2.runtime.store import follower
from cc2.runtime.views import ClauseFilter

PROGRAM = """
{blank}
rule :{name}, args.amount <= 900

scope "/shop" do
  govern do
    hard {name}(), on: :pay
    escalate when: args.who == "cy", on: :pay
  end
end
"""
AGENT = """
agent :{agent}, scope: "/shop/{agent}" do
  capability :pay
  capability :rush
  capability :note
  govern do
    hard args.amount <= {most}, on: :pay
    escalate when: args.amount > 200, on: :pay
    escalate when: true, on: :rush, expires: seconds(10)
    budget calls: 7
    floor entrench(args.amount > 0), on: :pay
  end
  govern mode: :observe do
    hard args.amount <= 100, on: :pay
  end
end
"""
RANKS = ["allowed", "would_stop", "overruled", "escalated", "stopped"]


class Model:
    def __init__(self):
        self.verdicts, self.answers, self.made = defaultdict(dict), defaultdict(dict), Counter()

    def judge(self, call, arguments, *, approved=()):
        """Gives the outcome, and the clauses that ask for a person."""
        name, agent, thread, tool, most = call
        amount, who = arguments["amount"], arguments["who"]
        denies, asks, watches = {(agent, "budget calls: 7"): self.made[thread] >= 7}, {}, {}
        if tool == "pay":
            denies[agent, f"hard args.amount <= {most}, on: [:pay]"] = amount > most
            denies[agent, "floor entrench(args.amount > 0), on: [:pay]"] = amount <= 0
            denies["/shop", "hard ceiling(), on: [:pay]"] = amount > 900
            asks["/shop", 'escalate when: args.who == "cy", on: [:pay]'] = who == "cy"
            asks[agent, "escalate when: args.amount > 200, on: [:pay]"] = amount > 200
            watches[agent, "hard args.amount <= 100, on: [:pay]"] = amount > 100
        if tool == "rush":
            asks[agent, "escalate when: true, on: [:rush], expires: seconds(10)"] = True
        asking = {clause for clause, fires in asks.items() if fires and clause not in approved}
        outcome = "deny" if any(denies.values()) else "escalate" if asking else "allow"
        for found, figure in (
            (denies, "stopped"),
            (asks, "overruled" if outcome == "deny" else "escalated"),
            (watches, "would_stop"),
        ):
            for clause, fires in found.items():
                earned = [figure if fires else "allowed", self.verdicts[clause].get(name, "allowed")]
                self.verdicts[clause][name] = max(earned, key=RANKS.index)
        self.made[thread] += outcome == "allow"
        return outcome, asking

    def figures(self):
        return {one: Counter([*calls.values(), *self.answers[one].values()]) for one, calls in self.verdicts.items()}


def play(shop, clock, model, rng, call, guards):
    name, agent, thread, tool, _ = call
    runs, amounts = shop.harness.runs, [-5, 20, 20, 150, 150, 300, 300, 600, 800, 950]
    asked = current = {"amount": rng.choice(amounts), "who": rng.choice(["ana", "bo", "cy"])}
    guard, approved = guards.enter_context(shop.harness.guard(agent, thread_id=thread)), set()
    while True:
        decision = guard.authorize(tool, asked, call_id=name)
        outcome, asking = model.judge(call, current, approved=approved)
        assert decision.outcome == outcome
        if outcome != "escalate":
            return outcome == "allow" and guard.complete(name, result="done")
        if rng.random() < 0.3:
            shop.follow()
        answer = (
            "expired"
            if tool == "rush"
            else rng.choice(["approved", "edited", "edited", "denied", "waiting", "cancelled"])
        )
        for clause in asking:
            model.answers[clause][name] = answer
        if answer == "expired":
            clock.ahead += 11
            return shop.do(runs.pending())
        if answer == "denied":
            return shop.do(runs.deny(decision.step))
        if answer == "cancelled":
            return shop.do(runs.cancel(shop.do(runs.pending())[-1].run))
        if answer == "waiting":
            return None
        if answer == "edited":
            current = {"amount": rng.choice(amounts) + rng.random(), "who": rng.choice(["ana", "cy"])}
        shop.do(runs.approve(decision.step, arguments=current))
        approved |= asking


def check(shop, model):
    found = {}
    with shop.reader() as reader:
        for clause in reader.listing(ClauseFilter(), limit=100).items:
            figures = Counter(clause.figures.verdicts | clause.figures.answers)
            assert clause.figures.never_fired == (figures["allowed"] == clause.figures.calls)
            for figure, calls in figures.items():
                listed, before = [], None
                while page := reader.behind(clause.id, figure, before=before, limit=9):
                    listed += [each.id for each in page.items]
                    if (before := page.next) is None:
                        break
                assert len(set(listed)) == len(listed) == page.total == calls, (clause.text, figure)
            if clause.figures.calls:
                found[clause.holder, clause.text.replace("small()", "ceiling()")] = +figures
    assert found == model.figures()


def test_each_figure_and_its_certificates_agree_with_the_calls_made(shop, clock, monkeypatch):
    monkeypatch.setattr(follower, "BATCH", 7)
    rng, model = random.Random(1), Model()
    with ExitStack() as guards:
        # Lines move and a rule is renamed, which changes no clause. One bound changes, and changes back.
        for edit, (name, most) in enumerate([("ceiling", 700), ("small", 500), ("ceiling", 700)]):
            agents = (AGENT.format(agent=agent, most=most) for agent in ("till", "desk"))
            shop.publish(PROGRAM.format(blank="\n" * edit, name=name) + "".join(agents))
            for number in range(35):
                agent, tool = rng.choice(["till", "desk"]), rng.choice(["pay"] * 8 + ["note", "note", "rush"])
                play(shop, clock, model, rng, (f"{edit}-{number}", agent, f"t{rng.randrange(3)}", tool, most), guards)
            check(shop, model)
    # Closing a guard leaves its waiting calls in the inbox, so their threads are not erased until they are answered.
    for step in shop.do(shop.harness.runs.pending()):
        shop.do(shop.harness.runs.deny(step))
    seen = set().union(*model.figures().values())
    for answers in model.answers.values():
        answers.update({name: "denied" for name, answer in answers.items() if answer == "waiting"})
    shop.do(shop.harness.erase(thread_id="t0"))
    check(shop, model)
    clock.move(48)
    assert shop.do(shop.harness.prune(older_than="1d")).threads == 2
    shop.follow()
    check(shop, model)
    with shop.store.read() as tx:
        assert tx.value(text("SELECT count(step) FROM cc2_clause_marks")) == 0
    assert seen == {*RANKS, "approved", "edited", "denied", "expired", "waiting", "cancelled"}
