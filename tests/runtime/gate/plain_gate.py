"""A slow gate written straight from the language's rules. It shares no code with the real one."""

import itertools
import math
import unicodedata
from dataclasses import dataclass, field, replace
from fractions import Fraction

from cc2.arith import supervision
from cc2.arith.alethic import Value
from cc2.arith.govern import Modality, Norm, Option, Requirement, govern
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability
from cc2.compiler.semantics.formulas import watched_formula, watches_every_state
from cc2.compiler.semantics.invariants import needs_monitor


@dataclass(frozen=True)
class Step:
    """A call, with the calls before it. `facts` maps a name to true, false, a belief or None.

    A disputed fact has a pair of those: what it was, and what was reported.
    """

    plan: object
    facts: dict
    earlier: tuple = ()
    tool: str | None = None
    args: dict = field(default_factory=dict)
    returned: bool = False
    result: object = None
    user: object = None

    def capability(self):
        return self.plan.capabilities.get(self.tool) or Capability(name=self.tool)

    def calls(self):
        return [step for step in (*self.earlier, self) if step.tool]


def kind(value):
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float | Fraction):
        return "number" if math.isfinite(value) else None
    return {str: "string", list: "list", dict: "map"}.get(type(value))


def exact(number):
    return Fraction(str(number))


def composed(value):
    if isinstance(value, dict):
        return {composed(key): item for key, item in value.items()}
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def readings(step, names):
    options = [step.facts[name] if isinstance(step.facts[name], tuple) else [step.facts[name]] for name in names]
    return [
        replace(step, facts=step.facts | dict(zip(names, each, strict=True))) for each in itertools.product(*options)
    ]


def conjoin(truths):
    truths = list(truths)
    return False if False in truths else None if None in truths else True


def negate(truth):
    return {True: False, False: True, None: None}[truth]


def disjoin(truths):
    return negate(conjoin(map(negate, truths)))


def compare(symbol, left, right):
    left, right = composed(left), composed(right)
    kinds = (kind(left), kind(right))
    if None in kinds:
        return None
    match symbol, kinds:
        case "!=", _:
            return negate(compare("==", left, right))
        case "in", (_, "list"):
            return disjoin(compare("==", left, item) for item in right)
        case "contains", ("list", _):
            return compare("in", right, left)
        case "==", ("list", "list"):
            return len(left) == len(right) and conjoin(compare("==", *pair) for pair in zip(left, right, strict=True))
        case "==", ("map", "map"):
            return set(left) == set(right) and conjoin(compare("==", left[key], right[key]) for key in left)
        case _, ("number", "number"):
            a, b = exact(left), exact(right)
            return {"==": a == b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}.get(symbol)
        case _, ("string", "string"):
            affixes = {"starts_with": left.startswith(right), "ends_with": left.endswith(right)}
            return {"==": left == right, "contains": right in left, **affixes}.get(symbol)
        case "==", ("boolean", "boolean"):
            return left == right
    return None


def truth(node, step, it=None, world=None):
    found = value(node, step, it, world)
    return found if isinstance(found, bool) else None


def value(node, step, it, world):
    parts = ex.children(node)
    truths = (truth(part, step, it, world) for part in parts)
    values = (value(part, step, it, world) for part in parts)
    done = [each for each in step.earlier if each.returned]
    match node:
        case ex.Truth() | ex.Number() | ex.Text():
            return node.value
        case ex.ListOf():
            return list(values)
        case ex.MapOf():
            return dict(zip(node.keys, values, strict=True))
        case ex.Fact():
            return (world or step.facts)[node.name]
        case ex.Negation():
            return negate(next(truths))
        case ex.Conjunction():
            return conjoin(truths)
        case ex.Disjunction():
            return disjoin(truths)
        case ex.Implies():
            return disjoin([negate(next(truths)), next(truths)])
        case ex.Knows():
            doubted = {name: None for name, held in step.facts.items() if isinstance(held, tuple)}
            known, known_before = (
                all(truth(node.operand, each, it, possible) for possible in worlds(each))
                for each in (replace(step, facts=step.facts | doubted), readings(step, list(step.facts))[0])
            )
            return None if known_before and not known else known
        case ex.Compare():
            cases = readings(step, list({part.fact for part in parts if isinstance(part, ex.Belief)}))
            found = {compare(node.operator, *(value(part, each, it, world) for part in parts)) for each in cases}
            return found.pop() if len(found) == 1 else None
        case ex.Length():
            return len(composed(whole)) if kind(whole := next(values)) in ("string", "list", "map") else None
        case ex.Quantified():
            items, join = next(values), conjoin if node.quantifier == "all" else disjoin
            return join(truth(node.body, step, item, world) for item in items) if kind(items) == "list" else None
        case ex.Field():
            roots = {"args": step.args, "it": it, "user": step.user, "result": done[-1].result if done else None}
            return dig(roots[node.root], node.keys)
        case ex.Last():
            mine = [each for each in done if each.tool == node.tool]
            return dig(getattr(mine[-1], node.part), node.keys) if mine else None
        case ex.Calling():
            return step.tool == node.tool
        case ex.Calls():
            return sum(each.tool == node.tool for each in step.calls())
        case ex.Total():
            amounts = [each.args.get(node.argument) for each in step.calls() if each.tool == node.tool]
            usable = all(kind(each) == "number" and (node.signed or each >= 0) for each in amounts)
            return sum(map(exact, amounts)) if usable else None
        case ex.Spent():
            return sum(exact(each.capability().cost) for each in step.calls())
        case ex.Belief():
            return 0.5 if step.facts[node.fact] is None else float(step.facts[node.fact])
        case ex.ConfidenceBelow():
            return math.prod(exact(each.capability().confidence) for each in step.calls()) < exact(node.threshold)
    return None


def dig(whole, keys):
    for key in keys:
        whole = composed(whole).get(composed(key)) if isinstance(whole, dict) else None
    return whole


def worlds(step):
    options = [
        [known] if isinstance(known, bool) and step.plan.facts[name].known_to is None else [True, False]
        for name, known in step.facts.items()
    ]
    return [dict(zip(step.facts, world, strict=True)) for world in itertools.product(*options)]


def outcomes(step):
    capability = step.capability()
    options = [
        [True] if name in capability.sets
        else [False] if name in capability.clears
        else [now, *[True] * (name in capability.may_set), *[False] * (name in capability.may_clear)]
        for name, now in step.facts.items()
    ]  # fmt: skip
    return [replace(step, facts=dict(zip(step.facts, each, strict=True))) for each in itertools.product(*options)]


def monitored(clause, steps):
    seen = [step for step in steps if watches_every_state(clause) or (step.tool and clause.covers(step.tool))]
    trace = [lambda leaf, step=step: leaf.resolve(truth(leaf.condition, step)) for step in seen]
    return supervision.monitor(watched_formula(clause), trace).outcome


def forbids(clause, step):
    if clause.kind == "hard":
        return truth(clause.condition, step) is not True
    if clause.kind == "budget":
        costs = [exact(each.capability().cost) for each in step.calls() if clause.covers(each.tool)]
        return len(costs) > clause.calls or (clause.cost is not None and sum(costs) > exact(clause.cost))
    before = step.earlier if needs_monitor(clause) else ()
    return any(monitored(clause, [*before, after]) is supervision.TraceOutcome.VIOLATED for after in outcomes(step))


def judge(step, given):
    """Arith's verdict: what is infeasible or forbidden is vetoed, and a conflict of norms goes to a person."""
    capability, clauses = step.capability(), [rule.clause for rule in step.plan.rules if rule.clause.covers(step.tool)]
    declared = [(given.get(name), wanted) for name, wanted in (capability.args or {}).items() if wanted != "secret"]
    feasible = (
        (step.plan.tools is None or step.tool in step.plan.tools)
        and truth(capability.requires, step) is True
        and value(ex.Calls(step.tool), step, None, None) <= (capability.times or math.inf)
        and all(found is None or kind(found) == wanted for found, wanted in declared)
    )
    norms = []
    for clause in clauses:
        if clause.kind == "escalate":
            asks = truth(clause.condition, step) is not False
            norms += [
                Norm("ask", side, lambda _, asks=asks: asks) for side in (Modality.FORBIDDEN, Modality.OBLIGATORY)
            ]
        else:
            norms.append(Norm("rule", Modality.FORBIDDEN, lambda _, clause=clause: forbids(clause, step), priority=1))
    option = Option("call", Value(confidence=int(feasible)))
    verdict = govern([option], Requirement(min_confidence=1), norms, entrenched={"rule"})
    return "allow" if verdict.decision else "escalate" if verdict.escalation else "deny"


def finish(plan, steps):
    watched = [
        rule.clause for rule in plan.rules if rule.clause.kind in ("floor", "shield") and needs_monitor(rule.clause)
    ]
    unmet = {clause.kind for clause in watched if monitored(clause, steps) is not supervision.TraceOutcome.SATISFIED}
    return "deny" if "floor" in unmet else "escalate" if unmet else "allow"
