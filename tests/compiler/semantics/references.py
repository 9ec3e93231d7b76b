"""What each built-in means, written again from the manual with no code of the product.

A reference takes one argument for each parameter, and returns None for unknown. It gets plain values, with numbers as
Fractions; a Python function for a body or a claim; and a list of truths, one for each state, for a temporal operator.
One whose first parameter is `run` also gets the `cases.Run`. A measure gets the capabilities of an option.
"""

import itertools
import math
import unicodedata
from fractions import Fraction

REFERENCES = {}
SAMPLES = {}


def reference(name, samples=()):
    """`samples` are argument values that matter to this built-in, beside the common ones in cases.py."""

    def register(function):
        REFERENCES[name], SAMPLES[name] = function, list(samples)
        return function

    return register


def nfc(text):
    return unicodedata.normalize("NFC", text)


def are(kind, *values):
    return all(type(value) is kind for value in values)


def truth(value):
    return value if type(value) is bool else None


# Functions of values.


@reference("abs")
def absolute(x):
    return max(x, -x) if are(Fraction, x) else None


@reference("downcase", samples=["\u00c9COLE 7", "Stra\u00dfe", "\u0416"])
def downcase(text):
    def small(letter):
        name = unicodedata.name(letter)
        return unicodedata.lookup(name.replace("CAPITAL", "SMALL")) if "CAPITAL" in name else letter

    return "".join(map(small, text)) if are(str, text) else None


@reference("length")
def length(whole):
    return len(nfc(whole)) if are(str, whole) else len(whole) if type(whole) in (list, dict) else None


# Logic.


@reference("not")
def negation(a):
    return {True: False, False: True, None: None}[truth(a)]


@reference("and")
def conjunction(*operands):
    return min(map(truth, operands), key=[False, None, True].index, default=True)


@reference("or")
def disjunction(*operands):
    return max(map(truth, operands), key=[False, None, True].index, default=False)


@reference("implies")
def implication(a, b):
    return True if a is False or b is True else False if a is True and b is False else None


@reference("all")
def for_all(items, body):
    return conjunction(*map(body, items)) if are(list, items) else None


@reference("any")
def exists(items, body):
    return disjunction(*map(body, items)) if are(list, items) else None


@reference("knows")
def knows(run, claim):
    options = [
        [value] if are(bool, value) and name not in run.hidden else [False, True] for name, value in run.facts.items()
    ]
    return all(claim(dict(zip(run.facts, world, strict=True))) for world in itertools.product(*options))


@reference("known_unknown")
def known_unknown(run, claim):
    return not knows(run, claim)


# Comparisons.


@reference("==")
def equal(a, b):
    if a is None or type(a) is not type(b):
        return None
    if are(list, a):
        return len(a) == len(b) and conjunction(*map(equal, a, b))
    if are(dict, a):
        return sorted(a) == sorted(b) and conjunction(*(equal(a[key], b[key]) for key in a))
    return nfc(a) == nfc(b) if are(str, a) else a == b


@reference("in")
def member(item, items):
    return disjunction(*(equal(item, other) for other in items)) if item is not None and are(list, items) else None


@reference("contains")
def contains(whole, part):
    return nfc(part) in nfc(whole) if are(str, whole, part) else member(part, whole)


reference("!=")(lambda a, b: negation(equal(a, b)))
reference("not in")(lambda item, items: negation(member(item, items)))
reference("<")(lambda a, b: a < b if are(Fraction, a, b) else None)
reference("<=")(lambda a, b: a <= b if are(Fraction, a, b) else None)
reference(">")(lambda a, b: a > b if are(Fraction, a, b) else None)
reference(">=")(lambda a, b: a >= b if are(Fraction, a, b) else None)
reference("starts_with")(lambda a, b: nfc(a)[: len(nfc(b))] == nfc(b) if are(str, a, b) else None)
reference("ends_with")(lambda a, b: nfc(a)[::-1].startswith(nfc(b)[::-1]) if are(str, a, b) else None)


# The run. `run.calls` ends with the proposed call.


@reference("total")
def total(run, tool, argument, signed):
    terms = [call.args.get(argument) for call in run.calls if call.tool == tool]
    return sum(terms) if are(Fraction, *terms) and (signed or all(term >= 0 for term in terms)) else None


@reference("last")
def last(run, tool, path):
    value = next((call._asdict() for call in reversed(run.calls[:-1]) if call.tool == tool), None)
    for key in path:
        value = value.get(key) if are(dict, value) else None
    return value


@reference("belief")
def belief(run, fact):
    return Fraction(1, 2) if run.facts[fact] is None else Fraction(run.facts[fact])


reference("calling")(lambda run, tool: run.calls[-1].tool == tool)
reference("calls")(lambda run, tool: [call.tool for call in run.calls].count(tool))
reference("spent")(lambda run: sum(call.cost for call in run.calls))
reference("confidence_below")(lambda run, threshold: math.prod(call.confidence for call in run.calls) < threshold)
reference("secret")(lambda name: None)

# Measures: higher is better.

reference("low_cost")(lambda option: -sum(each.cost for each in option))
reference("low_latency")(lambda option: min(-each.latency for each in option))
reference("high_confidence")(lambda option: math.prod(each.confidence for each in option))

# Time, over a whole run.

reference("always")(all)
reference("never")(lambda a: not any(a))
reference("eventually")(any)
reference("next")(lambda a: a[1:2] == [True])
reference("until")(lambda a, b: any(b[state] and all(a[:state]) for state in range(len(b))))
reference("at_start")(lambda a: a[0])
