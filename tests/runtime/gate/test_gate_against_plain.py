import random
from collections import Counter
from dataclasses import replace

from cc2.runtime.gate.thread.events import Moved, Outcome
from tests.runtime.gate import generate, plain_gate
from tests.runtime.gate.threads import Thread


def height(value):
    held = value[0] if isinstance(value, tuple) else value
    return (-1, 2)[held] if isinstance(held, bool) else 0.5 if held is None else held


def undeclared(capability, name, before, after):
    rises, falls = capability.sets + capability.may_set, capability.clears + capability.may_clear
    return name not in rises if height(after) > height(before) else height(after) < height(before) and name not in falls


def play(rng, thread, step):
    """Makes the call end one way or another, and gives the step as it then stands."""
    capability, before = step.capability(), step.facts
    started = thread.start(step.tool, **step.args)
    if rng.random() < 0.15:
        thread.append(thread.gate.failed(thread.state, started))
        doubted = [name for name in (*capability.sets, *capability.may_set) if before[name] is not True]
        doubted += [name for name in (*capability.clears, *capability.may_clear) if before[name] is not False]
        changes = {name: None for name in doubted if not undeclared(capability, name, before[name], None)}
        return replace(step, facts=before | changes)
    may = (*capability.may_set, *capability.may_clear)
    reported = {name: rng.choice([True, False, 0.9, 0.2]) for name in may if rng.random() < 0.7}
    result = generate.value(rng)
    thread.append(thread.gate.returned(started, Outcome(result, facts=reported)))
    changes = dict.fromkeys(set(capability.may_set) & set(capability.may_clear))
    for name, value in reported.items():
        held = before[name][0] if isinstance(before[name], tuple) else before[name]
        changes[name] = (held, value) if undeclared(capability, name, held, value) else value
    changes |= dict.fromkeys(capability.sets, True) | dict.fromkeys(capability.clears, False)
    return replace(step, facts=before | changes, returned=True, result=result)


def test_every_verdict_is_that_of_a_plain_evaluator_and_govern():
    seen = Counter()
    for seed in range(1200):
        rng = random.Random(seed)
        plan, user = generate.plan(rng), generate.value(rng)
        thread = Thread(plan, user=user)
        steps = [plain_gate.Step(plan, {name: fact.initially for name, fact in plan.facts.items()})]
        for _ in range(7):
            if rng.random() < 0.2:
                changes = {rng.choice(generate.FACTS): rng.random() < 0.5}
                thread.append(Moved(actor="world", move="stir", changes=changes))
                steps.append(plain_gate.Step(plan, steps[-1].facts | changes))
            tool, given = rng.choice([*generate.TOOLS, *generate.TOOLS, "other"]), generate.arguments(rng)
            step = plain_gate.Step(plan, steps[-1].facts, tuple(steps), tool, given, user=user)
            if step.capability().args == {"y": "secret"} and "y" in given:
                step = replace(step, args=given | {"y": None})
            verdict = thread.ask(tool, **given)
            assert verdict.outcome == plain_gate.judge(step, given), (seed, verdict.explanation)
            assert all(finding.gate != "error" for finding in verdict.findings)
            seen[verdict.outcome] += 1
            # A thread may also hold calls that only an earlier revision allowed.
            if verdict.outcome != "deny" or rng.random() < 0.3:
                steps.append(play(rng, thread, step))
        assert thread.finish().outcome == plain_gate.finish(plan, steps), seed
    assert min(seen[outcome] for outcome in ("allow", "deny", "escalate")) > 500
