"""Connectives and knowledge. All follow Kleene's three-valued logic, in which None is unknown."""

from dataclasses import replace
from functools import partial

from cc2.arith import temporal

from ...model import expressions as ex
from ..frames import MAX_CASES, Frame, Test
from ..values import Truth
from .record import Builtin, CompiledClaim, Parameter, Polarity, condition


def _negation(test: Test) -> Test:
    return lambda frame: None if (truth := test(frame)) is None else not truth


def _junction(*tests: Test, decisive: bool) -> Test:
    """`and` when the decisive truth is False, and `or` when it is True."""

    def junction(frame: Frame) -> Truth:
        result: Truth = not decisive
        for test in tests:
            truth = test(frame)
            if truth is decisive:
                return decisive
            if truth is None:
                result = None
        return result

    return junction


def _knows(claim: CompiledClaim) -> Test:
    def in_every_case(frame: Frame) -> Truth:
        """Tries both values of each fact that is hidden or unknown, stopping early where the rest cannot matter."""
        doubted = [name for name in claim.facts if name in frame.hidden or frame.facts.get(name) is None]
        if not doubted:
            return claim.test(frame)
        facts = {name: frame.facts.get(name) for name in claim.facts}
        # An inner `knows` must go on doubting the facts that are being tried out here.
        world = replace(frame, facts=facts, hidden=frozenset(doubted) if claim.has_inner_knows else frame.hidden)
        cases: list[tuple[bool, ...]] = [()]
        for _ in range(MAX_CASES):
            if not cases:
                return True
            case = cases.pop()
            facts.update(dict.fromkeys(doubted))
            facts.update(zip(doubted, case, strict=False))
            truth = claim.test(world)
            if truth is None and len(case) < len(doubted):
                cases += [(*case, True), (*case, False)]
            elif not truth:
                return truth
        return None

    def knows(frame: Frame) -> Truth:
        truth = in_every_case(frame)
        if truth is False and (disputes := frame.disputes(claim.facts)):
            # A disputed report must not make `not knows(…)` true.
            before_the_reports = frame.after({name: held for name, (held, _) in disputes.items()})
            return False if in_every_case(before_the_reports) is False else None
        return truth

    return knows


LOGIC = (
    Builtin(
        name="not",
        notation="prefix",
        parameters=(condition("a", Polarity.NEGATIVE),),
        result="boolean",
        doc="True if the condition is false. Unknown stays unknown.",
        example="not a()",
        build=ex.Negation,
        evaluate=_negation,
        encode=lambda smt, a: smt.negation(a),
        formula=temporal.negation,
    ),
    Builtin(
        name="and",
        notation="infix",
        parameters=(condition("a"), condition("b")),
        variadic=True,
        result="boolean",
        doc="False if either side is false, and true if both are true.",
        example="a() and b()",
        build=lambda *operands: ex.Conjunction(operands),
        evaluate=partial(_junction, decisive=False),
        encode=lambda smt, *operands: smt.conjunction(operands),
        formula=temporal.conjunction,
    ),
    Builtin(
        name="or",
        notation="infix",
        parameters=(condition("a"), condition("b")),
        variadic=True,
        result="boolean",
        doc="True if either side is true, and false if both are false.",
        example="a() or b()",
        build=lambda *operands: ex.Disjunction(operands),
        evaluate=partial(_junction, decisive=True),
        encode=lambda smt, *operands: smt.disjunction(operands),
        formula=temporal.disjunction,
    ),
    Builtin(
        name="implies",
        parameters=(condition("a", Polarity.NEGATIVE), condition("b")),
        result="boolean",
        doc="True if the first condition is false or the second is true.",
        example="implies(a(), b())",
        build=ex.Implies,
        evaluate=lambda a, b: _junction(_negation(a), b, decisive=True),
        encode=lambda smt, a, b: smt.disjunction([smt.negation(a), b]),
        formula=lambda a, b: temporal.disjunction(temporal.negation(a), b),
    ),
    Builtin(
        name="knows",
        parameters=(Parameter("claim", "claim", ("boolean",), Polarity.POSITIVE),),
        result="boolean",
        doc="Whether the claim is true whatever the values of the facts that this actor does not know.",
        example="knows(:fact)",
        build=ex.Knows,
        evaluate=_knows,
        encode=lambda smt, claim: smt.knows(claim),
    ),
    Builtin(
        name="known_unknown",
        parameters=(Parameter("claim", "claim", ("boolean",), Polarity.NEGATIVE),),
        result="boolean",
        doc="Short for `not knows(claim)`.",
        example="known_unknown(:fact)",
        build=lambda claim: ex.Negation(ex.Knows(claim)),
    ),
)
