"""Asks each question about the past once for a verdict, and keeps the answers from which its certificate replays.

An answer is small: a count, a truth or one field of a call. What is as large as the past itself, `said()`,
`history(…)` or a whole call, is never kept. The truth of the smallest condition around it is kept instead.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from ...model import codec, variables
from ...model import expressions as ex
from ..builtins import unpack
from ..frames import Frame, Lookup, Test
from ..past import Audience, PastAnswer, PastReader, Reading, key_of
from ..printing import show
from ..reads import facts_in, reads_other_threads
from ..values import WITHHELD, as_result, find
from ..work import WorkLimitExceeded

_LONGEST_TEXT = 200
_NOT_AT_HAND = PastAnswer(WITHHELD, "reads past calls, which are not at hand")


class _Question:
    """An expression that reads the past, and what else its answer depends on within one verdict."""

    def __init__(self, node: ex.Expression) -> None:
        self.digest, self.text = codec.digest(node)[:16], show(node)[:_LONGEST_TEXT]
        self.is_kept = not _is_large(node)
        self._variables = sorted({(number, use.keys) for number, use in variables.free_uses(node)})
        self._facts = sorted(facts_in(node))
        self._reads_other_threads = reads_other_threads(node)

    def given(self, frame: Frame) -> list[Any]:
        given = [find(frame.bound[number], keys) for number, keys in self._variables] if self._variables else []
        for name in self._facts:
            belief = frame.beliefs.get(name)
            given.append([frame.facts.get(name), list(belief) if isinstance(belief, tuple) else belief])
        if frame.past and frame.past.member and frame.tally is not frame.shared:
            given.append("own calls")
        if self._reads_other_threads and frame.audience:
            given.append(_named(frame.audience))
        return given


_question = lru_cache(maxsize=4096)(_Question)


@lru_cache(maxsize=4096)
def _named(audience: Audience) -> str:
    return ", ".join((*audience.agents, *audience.scopes))


def recorded(node: ex.Expression, answer: Callable[[Frame], PastAnswer]) -> Lookup:
    """The node's value by `answer`, or by the evidence in a replay."""
    question = _question(node)
    # Evidence is JSON, which does not tell a result's text from any other.
    is_result = isinstance(node, ex.Selected) and node.keys == ("result",)

    def look(frame: Frame) -> Any:
        if (past := frame.past) is None:
            return WITHHELD
        given = question.given(frame)
        key = (question.digest, key_of(given))
        if (found := past.answers.get(key)) is None:
            found = _NOT_AT_HAND if past.calls is None else _asked(frame, past, answer, question, given, key)
        if not past.nested and question.is_kept:
            past.readings[key] = Reading(question.digest, question.text, given, found)
        if found.failed:
            raise (WorkLimitExceeded if found.failed == "limit" else PastUnreadable)(found.cause)
        return as_result(found.value) if is_result else found.value

    return look


class PastUnreadable(Exception):
    """Reading the past failed when the verdict was first given."""


def _asked(
    frame: Frame,
    past: PastReader,
    answer: Callable[[Frame], PastAnswer],
    question: _Question,
    given: list[Any],
    key: Hashable,
) -> PastAnswer:
    nested, work = past.nested, frame.work
    past.nested, frame.work = True, past.work
    try:
        found = past.answers[key] = answer(frame)
    except Exception as error:
        if not nested:
            failure = PastAnswer(WITHHELD, str(error), "limit" if isinstance(error, WorkLimitExceeded) else "error")
            past.readings[key] = Reading(question.digest, question.text, given, failure)
        raise
    finally:
        past.nested, frame.work = nested, work
    return found


def recorded_test(node: ex.Expression, test: Test) -> Test:
    """The test of a condition that `shows_the_past`."""
    look = recorded(node, lambda frame: PastAnswer(test(frame)))
    return lambda frame: truth if type(truth := look(frame)) is bool else None


def shows_the_past(node: ex.Expression) -> bool:
    """Whether it is, or takes as a value, `said()`, `history(…)` or a whole call. None is shown or stored."""
    if isinstance(node, ex.Selected | ex.Terminal):
        return _is_large(node)
    if not isinstance(node, ex.Application):
        return any(map(shows_the_past, ex.children(node)))
    builtin, arguments = unpack(node)
    values = (
        each for parameter, each in builtin.bind(arguments) if parameter.role in ("value", "nullable", "list", "each")
    )
    return _is_large(node) or any(map(shows_the_past, values))


def _is_large(node: ex.Expression) -> bool:
    if isinstance(node, ex.Selected):
        return node.function in ("history", "first", "last") and not node.keys
    return isinstance(node, ex.Apply) and node.function == "said"


def unknown_cause(node: ex.Selected, frame: Frame) -> str:
    """Why a selection that has been evaluated in the frame is unknown. It quotes no value."""
    question = _question(node)
    answer = frame.past and frame.past.answers.get((question.digest, key_of(question.given(frame))))
    found = answer or _NOT_AT_HAND
    return found.cause or ("is missing" if found.value is None else "is withheld")
