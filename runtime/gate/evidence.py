"""Evidence: the part of a thread's state that a verdict read. A certificate keeps it, to replay the verdict."""

import math
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from cc2.compiler.model import Deliberate, codec
from cc2.compiler.semantics import (
    EXACT_FLOATS,
    WITHHELD,
    WITHHELD_JSON,
    PastAnswer,
    Read,
    Reading,
    ReadSource,
    Tally,
    VerdictPlan,
    apply_changes,
    call_time,
    facts_read,
    formula_from_json,
    formula_to_json,
    paths_read,
    pruned,
    reads_of,
    text,
)
from cc2.errors import StoreError

from .checks import MonitorCheck
from .gate import Gate
from .questions import Deliberation, EndOfRun, ProposedCall, Question, Situation
from .thread import GameRuling, PossibleStates, ThreadState
from .verdicts import Approved, GateVerdict

EVIDENCE_FORMAT = 1

# Marks what canonical JSON cannot hold: a huge or exact number, an unusable or withheld value, a map with this key.
_ESCAPE = "$cc2"

_HOST_ROOTS: tuple[ReadSource, ...] = ("input", "user", "tenant")

_Path: TypeAlias = tuple[str, ...]


def collect_evidence(
    gate: Gate,
    state: ThreadState,
    question: Question,
    *,
    approved: Approved = False,
    verdict: GateVerdict | None = None,
) -> dict[str, Any]:
    """The question, and as much of the state as its rules read. Take it before the state advances.

    Give the `verdict` on the question, or else the past is read a second time.
    """
    state, situation = state.for_judging(), question.situation
    try:
        data, needs, monitor_checks, counts = _question_data(gate, state, question)
        for root, paths in needs.host:
            data[root] = pruned(getattr(situation, root), paths)
    except Exception:
        # The gate denied this question, being unable to read it, and will do so again.
        return {"format": EVIDENCE_FORMAT, "tool": getattr(question, "tool", ""), "unreadable": True}
    data.update(format=EVIDENCE_FORMAT, behavior=situation.behavior, approved=approved or None)
    data.update(coalition=state.coalition, position=state.position)
    _add_snapshot(data, state, needs, counts)
    if state.ruling is not None:
        data["game"] = state.ruling._asdict()
    if state.possible is not None:
        data["possible"] = state.possible.of(needs.facts, (check.monitor.key for check in monitor_checks)).to_json()
    if needs.now:
        data["now"] = call_time(situation.now)
    if gate.tracked.reads_past:
        data["past"] = list(map(_reading_to_json, (verdict or gate.judge(state, question)).readings)) or None
    for check in monitor_checks:
        monitor = check.monitor
        if monitor.has_state and (residual := state.residuals[monitor.key]) != monitor.formula:
            data.setdefault("monitors", {})[monitor.key] = formula_to_json(residual)
    return {key: escaped(value) for key, value in data.items() if value is not None}


def rejudge(plan: Gate | VerdictPlan, stored: Mapping[str, Any]) -> GateVerdict:
    """The verdict that the evidence gives under the plan that it was taken for."""
    gate = plan if isinstance(plan, Gate) else Gate(plan)
    data = _decoded(stored)
    state = gate.state(coalition=data.get("coalition"))
    apply_changes(data.get("facts", {}), state.facts, state.beliefs)
    state.hidden = frozenset(data.get("hidden", ()))
    state.ruling = _ruling_in(data)
    state.possible = PossibleStates.from_json(data["possible"]) if "possible" in data else None
    state.tally = _tally(data, "")
    state.shared = _tally(data, "all_") if state.coalition else state.tally
    state.budgeted = Tally(*data["budgeted"]) if "budgeted" in data else None
    state.last, state.result, state.confidence = data.get("last", {}), data.get("result"), data.get("confidence", 1)
    state.past, state.readings = None, list(map(_reading_from_json, data.get("past", ())))
    state.last_confidence = data.get("last_confidence", 1)
    residuals = {key: formula_from_json(formula) for key, formula in data.get("monitors", {}).items()}
    state.residuals = {monitor.key: residuals.get(monitor.key, monitor.formula) for monitor in gate.tracked.monitors}
    return gate.judge(state, question_in(stored), approved=data.get("approved", False))


def question_in(stored: Mapping[str, Any], *, behaviors: Container[str] | None = None) -> Question:
    """The question in the evidence. A behavior that is not among `behaviors` is dropped, with its clauses."""
    data = _decoded(stored)
    behavior = data.get("behavior") if behaviors is None or data.get("behavior") in behaviors else None
    situation = Situation(behavior=behavior, **{name: data.get(name) for name in (*_HOST_ROOTS, "now")})
    if "tool" in data:
        return ProposedCall(data["tool"], data.get("arguments"), situation)  # type: ignore[arg-type]
    if "deliberate" in data:
        return Deliberation(codec.decode(Deliberate, data["deliberate"]), situation)
    return EndOfRun(situation)


def as_thought(state: ThreadState, stored: Mapping[str, Any]) -> ThreadState:
    """The state, with whatever the evidence says that a coalition's members thought, and that its game ruled."""
    state = state.with_ruling(_ruling_in(stored))
    if "possible" not in stored:
        return state
    data = _decoded(stored)
    known = {name: data["facts"][name] for name in data.get("hidden", ())}
    return state.supposing(PossibleStates.from_json(data["possible"]), known, {})


def _ruling_in(data: Mapping[str, Any]) -> GameRuling | None:
    return GameRuling(**data["game"]) if "game" in data else None


def readings_in(stored: Mapping[str, Any]) -> list[Reading]:
    """What the verdict read of earlier calls."""
    return [_reading_from_json(_unescaped(each)) for each in stored.get("past", ())]


def values_in(stored: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """What the verdict read apart from the call's arguments, each named as a rule would name it. None is unknown."""
    data = _decoded(stored)
    found = [(f"{name}()", value) for name, value in data.get("facts", {}).items()]
    found += [(name, data[name]) for name in (*_HOST_ROOTS, "result", "confidence") if name in data]
    found += [(f"last(:{tool})", call) for tool, call in data.get("last", {}).items()]
    if "now" in data:
        found.append(("now()", datetime.fromtimestamp(float(data["now"]), UTC).isoformat()))
    # A tally leaves out the call that is judged, which `total`, `calls` and `spent` add.
    found += [(f"total(:{tool}, :{name}) before this call", net) for tool, name, net in data.get("totals", ())]
    found += [(f"calls(:{tool}) before this call", count) for tool, count in data.get("calls", {}).items()]
    if spent := sum(data.get("spent", {}).values()):
        found.append(("spent() before this call", spent))
    return found + [(each.text, each.answer.value) for each in readings_in(stored)]


def _reading_to_json(reading: Reading) -> dict[str, Any]:
    value, cause, failed = reading.answer
    optional = {"given": reading.given, "cause": cause, "failed": failed}
    return {
        "of": reading.digest,
        "text": reading.text,
        "is": value,
        **{key: each for key, each in optional.items() if each},
    }


def _reading_from_json(data: Mapping[str, Any]) -> Reading:
    answer = PastAnswer(data["is"], data.get("cause", ""), data.get("failed", ""))
    return Reading(data["of"], data["text"], data.get("given", []), answer)


def _tally(data: Mapping[str, Any], prefix: str) -> Tally:
    # Evidence that has a member's own totals and not the coalition's was judged by those alone.
    totals = data.get(f"{prefix}totals", data.get("totals", ()))
    return Tally.of(
        calls=data.get(f"{prefix}calls", {}),
        spent=data.get(f"{prefix}spent", {}),
        totals={(tool, argument): total for tool, argument, total in totals},
        negative={(tool, argument) for tool, argument in data.get(f"{prefix}negative", ())},
    )


def _decoded(stored: Mapping[str, Any]) -> dict[str, Any]:
    if stored.get("format") != EVIDENCE_FORMAT:
        raise StoreError(f"this version of cc2 cannot read evidence of format {stored.get('format')}")
    return {key: _unescaped(value) for key, value in stored.items()}


class _SnapshotNeeds(NamedTuple):
    """The parts of the state that some conditions read. `host` has the paths into input, user and tenant."""

    host: list[tuple[str, list[_Path]]]
    result: list[_Path]
    last: list[_Path]
    facts: list[str]
    totals: list[tuple[str, str]]
    tallies: bool
    confidence: bool
    now: bool


@lru_cache(maxsize=4096)
def _snapshot_needs(*conditions: frozenset[Read]) -> _SnapshotNeeds:
    found = frozenset[Read]().union(*conditions)
    sources = {read.source for read in found}
    return _SnapshotNeeds(
        host=[(root, paths_read(found, root)) for root in _HOST_ROOTS if root in sources],
        result=paths_read(found, "result"),
        last=[(read.name, *read.path) for read in found if read.source == "last"],
        facts=sorted(facts_read(found)),
        totals=sorted((read.name, read.path[0]) for read in found if read.source == "total"),
        now="now" in sources,
        tallies=not sources.isdisjoint(("calls", "spent")),
        confidence="confidence" in sources,
    )


def _question_data(
    gate: Gate, state: ThreadState, question: Question
) -> tuple[dict[str, Any], _SnapshotNeeds, list[MonitorCheck], bool]:
    """The question as data, what its rules read, its monitors, and whether calls are counted."""
    if isinstance(question, Deliberation):
        return (
            {"deliberate": codec.encode(question.step)},
            _snapshot_needs(reads_of(question.step.condition)),
            [],
            False,
        )
    if isinstance(question, EndOfRun):
        behavior = question.situation.behavior
        monitor_checks = [*gate.due_at_end(state, behavior), *gate.observed_at_end(behavior)]
        doubt = {"last_confidence": state.last_confidence, "user": question.situation.user}
        reported = doubt if state.last_confidence < 1 else {}
        needs = _snapshot_needs(*(check.reads for check in monitor_checks if check.monitor.every_state))
        return reported, needs, monitor_checks, False
    checks, given = gate.checks(question.tool, question.situation.behavior), question.arguments
    arguments = checks.readable(given)
    for name, value in arguments.items():
        is_secret = text(name) in checks.capability.secret_arguments
        if value is WITHHELD and given.get(name) is not WITHHELD and not is_secret:
            arguments[name] = math.nan
    monitor_checks = checks.relevant_monitors(state) if checks.monitor_checks else []
    reads, counts = [checks.reads], bool(checks.budgets) or checks.capability.times is not None
    for alone in checks.observed.values():
        monitor_checks += alone.relevant_monitors(state)
        reads.append(alone.reads)
        counts = counts or bool(alone.budgets)
    needs = _snapshot_needs(*reads, *map(attrgetter("reads"), monitor_checks))
    return {"tool": question.tool, "arguments": arguments}, needs, monitor_checks, counts


def _add_snapshot(data: dict[str, Any], state: ThreadState, needs: _SnapshotNeeds, counts: bool) -> None:
    """Adds the parts of the state that are read. Empty ones are left out."""
    if needs.facts:
        data["facts"] = {name: state.value_of(name) for name in needs.facts}
        data["hidden"] = [name for name in needs.facts if name in state.hidden] or None
    if needs.last:
        data["last"] = pruned(state.last, needs.last)
    if needs.result:
        data["result"] = pruned(state.result, needs.result)
    if needs.confidence:
        data["confidence"] = state.confidence
    _add_tally(data, "", state.tally, needs, counts)
    if counts and state.budgeted is not None:
        data["budgeted"] = [state.budgeted.calls, state.budgeted.spent]
    if state.coalition is not None:
        _add_tally(data, "all_", state.shared, needs, counts)


def _add_tally(data: dict[str, Any], prefix: str, tally: Tally, needs: _SnapshotNeeds, counts: bool) -> None:
    if needs.totals:
        sums = {key: tally.totals[key] for key in needs.totals if key in tally.totals}
        data[f"{prefix}totals"] = [[*key, total.net] for key, total in sums.items()] or None
        data[f"{prefix}negative"] = [list(key) for key, total in sums.items() if total.has_negative_term] or None
    if counts or needs.tallies:
        data[f"{prefix}calls"], data[f"{prefix}spent"] = tally.calls or None, tally.spent or None


def escaped(value: Any) -> Any:
    """A plain value as evidence holds it."""
    kind = type(value)
    if kind is dict:
        items = {key: escaped(item) for key, item in value.items()}
        return {_ESCAPE: items} if _ESCAPE in items else items
    if kind is list or kind is tuple:
        return list(map(escaped, value))
    if value is WITHHELD:
        return dict(WITHHELD_JSON)
    if kind is Fraction or (kind is int and abs(value) >= EXACT_FLOATS):
        return {_ESCAPE: str(value)}
    return {_ESCAPE: None} if kind is float and math.isnan(value) else value


def _unescaped(value: Any) -> Any:
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value == WITHHELD_JSON:
        return WITHHELD
    if _ESCAPE in value:
        value = value[_ESCAPE]
        if value is None:
            return math.nan
        if isinstance(value, str):
            return Fraction(value) if "/" in value else int(value)
    return {key: _unescaped(item) for key, item in value.items()}
