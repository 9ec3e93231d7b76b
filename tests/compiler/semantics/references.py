"""What each built-in means, written again from the manual with no code of the product.

A reference takes one argument for each parameter, and returns None for unknown. It gets plain values, with numbers as
Fractions; a Python function for a body or a claim; and a list of truths, one for each state, for a temporal operator.
One whose first parameter is `run` also gets the `cases.Run`. A measure gets the capabilities of an option.
"""

import calendar
import decimal
import itertools
import math
import re
import time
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


def of_numbers(compute):
    return lambda *numbers: compute(*numbers) if are(Fraction, *numbers) else None


def of_strings(compute):
    return lambda *strings: compute(*map(nfc, strings)) if are(str, *strings) else None


def of_lists(compute):
    return lambda *lists: compute(*lists) if are(list, *lists) else None


reference("+")(of_numbers(lambda a, b: a + b))
reference("-")(of_numbers(lambda a, b: a - b))
reference("*")(of_numbers(lambda a, b: a * b))
reference("/")(of_numbers(lambda a, b: a / b if b else None))
reference("negate")(of_numbers(lambda x: 0 - x))
reference("sum", samples=[[0.1, 0.2]])(of_lists(lambda items: sum(items) if are(Fraction, *items) else None))


def in_order(*values):
    numbers = values[0] if len(values) == 1 and are(list, values[0]) else values if len(values) > 1 else ()
    return sorted(numbers) if numbers and are(Fraction, *numbers) else [None]


reference("min")(lambda *values: in_order(*values)[0])
reference("max")(lambda *values: in_order(*values)[-1])


@reference("round", samples=[2, 2.5, -2.5, 1.005])
@of_numbers
def rounded(x, places=0):
    if places % 1:
        return None
    with decimal.localcontext(prec=100):
        digits = decimal.Decimal(x.numerator) / x.denominator
        return Fraction(digits.quantize(decimal.Decimal(1).scaleb(-int(places)), decimal.ROUND_HALF_UP))


# Optional values, lists and maps. None in a list or a map is null.

reference("if")(lambda test, then, otherwise: {True: then, False: otherwise, None: None}[truth(test)])
reference("present")(lambda x: x is not None)
reference("default")(lambda x, fallback: fallback if x is None else x)
reference("++")(of_lists(lambda a, b: a + b))
reference("zip")(of_lists(lambda a, b: [[a[n], b[n]] for n in range(len(a))] if len(a) == len(b) else None))
reference("keys")(lambda whole: sorted(whole) if are(dict, whole) else None)
reference("values")(lambda whole: [whole[key] for key in sorted(whole)] if are(dict, whole) else None)


@reference("[]", samples=["k", -1, -2, 2])
def item(whole, index):
    if are(dict, whole) and are(str, index):
        return whole.get(index)
    if are(list, whole) and are(Fraction, index):
        return {place + shift: each for place, each in enumerate(whole) for shift in (0, -len(whole))}.get(index)
    return None


@reference("uniq", samples=[[1, True, 1.0, "1"], ["\u00e9", "e\u0301"], [[1], [2], [1]], [{"k": 1}, {"k": 1.0}]])
@of_lists
def uniq(items):
    firsts = [each for place, each in enumerate(items) if not any(equal(each, other) for other in items[:place])]
    return None if None in items else firsts


@reference("for")
def comprehension(items, keeps, body):
    if not are(list, items) or None in map(keeps, items):
        return None
    return [body(each) for each in items if keeps(each)]


@reference("count")
def count(items, holds):
    truths = list(map(holds, items)) if are(list, items) else [None]
    return None if None in truths else truths.count(True)


# Text. test_addresses_and_times.py has the forms of text that these plain readings leave out.

reference("trim", samples=[" a b\t\n", "\u00a0a"])(lambda s: re.sub(r"^\s+|\s+$", "", s) if are(str, s) else None)
reference("split", samples=["a,,b", ","])(of_strings(lambda whole, by: re.split(re.escape(by), whole) if by else None))


@reference("matches", samples=["a.", "[ab]+", "a|b", "a\n", "(", "."])
@of_strings
def matches(whole, pattern):
    return None if pattern == "(" else bool(re.fullmatch(pattern, whole))


@reference("number", samples=["7", "-0.10", "+1e3", ".5", "007", " 7", "1,000", "1_0", "NaN", "1/2", "\u0663"])
@of_strings
def number(written):
    return Fraction(decimal.Decimal(written)) if written and set(written) <= set("0123456789+-.e") else None


@reference("email_domain", samples=["a@B.example", "Ann <a@b.example>", "a@b.example, c@d.example", "a@", "@b"])
@of_strings
def email_domain(address):
    found = re.fullmatch(r"\w+@([\w.]+)|[\w ]*<\w+@([\w.]+)>", address)
    return found and (found[1] or found[2]).lower()


@reference("url_host", samples=["https://A.example/b", "http://a.example@b.example:80", "a.example", "http://a\\@b/"])
@of_strings
def url_host(url):
    found = re.fullmatch(r"https?://(?:[\w.]+@)?([\w.]+)(?::\d+)?(?:/.*)?", url)
    return found and found[1].lower()


@reference("path_inside", samples=["/", "/a", "/a/", "/ab", "/a/b/..", "/a/../b", "//a/./b", ".", "..", "../../a"])
@of_strings
def path_inside(path, folder):
    def names(written):
        kept = []
        for name in written.split("/"):
            if name == ".." and (kept[-1:] not in ([], [".."]) or written[0] == "/"):
                del kept[-1:]
            elif name not in ("", "."):
                kept.append(name)
        return kept

    if not path or not folder or (path[0] == "/") != (folder[0] == "/"):
        return None
    inner, outer = names(path), names(folder)
    return inner[: len(outer)] == outer and ".." not in inner[len(outer) :]


# Times. Oslo is one hour ahead of UTC, and two in the summer of 2026.

ZONES = ["UTC", "-05:30", "Europe/Oslo"]
SUMMER = range(calendar.timegm((2026, 3, 29, 1, 0, 0)), calendar.timegm((2026, 10, 25, 1, 0, 0)))
MOMENTS = [SUMMER.start - 1, SUMMER.start, SUMMER.stop - 0.5, SUMMER.stop, SUMMER.stop + 22 * 3600]
TEXTS = [
    "2026-01-05T09:00:00Z",
    "2026-07-01T00:30:00+02:00",
    "2026-07-01",
    "2026-03-29T02:30:00",
    "2026-10-25T02:30:00",
]


def ahead(zone, moment):
    return {"UTC": 0, "-05:30": -19_800, "Europe/Oslo": 7200 if moment in SUMMER else 3600}[zone]


@reference("time", samples=[*TEXTS, *ZONES])
@of_strings
def time_of(written, *zone):
    if written not in TEXTS or not set(zone) <= set(ZONES):
        return None
    wall = calendar.timegm([*map(int, re.findall(r"\d+", written[:19])), 0, 0, 0])
    if written[19:]:
        return wall - 3600 * int(written[20:22] or 0)
    fitting = [wall - gap for gap in (0, -19_800, 3600, 7200) if zone and ahead(*zone, wall - gap) == gap]
    return fitting[0] if len(fitting) == 1 else None


def on_the_wall(part):
    def in_zone(moment, zone):
        if not are(Fraction, moment) or zone not in ZONES or moment > 10**12:
            return None
        return part(time.gmtime(math.floor(moment) + ahead(zone, math.floor(moment))))

    return in_zone


reference("hour", samples=[*MOMENTS, *ZONES])(on_the_wall(lambda wall: wall.tm_hour))
reference("weekday", samples=[*MOMENTS, *ZONES])(on_the_wall(lambda wall: wall.tm_wday + 1))
reference("date", samples=[*MOMENTS, *ZONES])(on_the_wall(lambda wall: time.strftime("%Y-%m-%d", wall)))
reference("seconds")(of_numbers(lambda n: n))
reference("minutes")(of_numbers(lambda n: n * 60))
reference("hours")(of_numbers(lambda n: n * 3600))
reference("days")(of_numbers(lambda n: n * 86_400))
reference("now")(lambda run: run.now)


@reference("length")
def length(whole):
    return len(nfc(whole)) if are(str, whole) else len(whole) if type(whole) in (list, dict) else None


@reference("mentions", samples=["a, b", "a.b", "b-a.", "'ab' 7", "1.0", "0.3,7", {"k": ["x ab"]}])
def mentions(source, value):
    def strings(whole):
        parts = [*whole, *whole.values()] if are(dict, whole) else whole if are(list, whole) else []
        return [nfc(whole)] if are(str, whole) else [each for part in parts for each in strings(part)]

    if type(source) not in (str, list, dict) or type(value) not in (str, Fraction):
        return None
    wanted = nfc(value) if are(str, value) else str(value.numerator if value.denominator == 1 else float(value))
    word, joiner = r"[^\W_]", r"[.,\-_+@']"
    whole = rf"(?<!{word})(?<!{word}{joiner}){re.escape(wanted)}(?!{joiner}?{word})"
    return wanted != "" and any(re.search(whole, each) for each in strings(source))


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


@reference("in", samples=["k"])
def member(item, items):
    if are(dict, items):
        return item in items if are(str, item) else None
    return disjunction(*(equal(item, other) for other in items)) if item is not None and are(list, items) else None


@reference("contains")
def contains(whole, part):
    return nfc(part) in nfc(whole) if are(str, whole, part) else member(part, whole) if are(list, whole) else None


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
