"""The wire format of `cc2 govern`: a JSON request in, a JSON certificate and an exit code out."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from .alethic import Failure, Phase, Requirement, Value
from .axiological import SEMIRINGS, TROPICAL
from .conditions import read_condition
from .deontic import Modality, Norm, unconditionally
from .document import Node, checked
from .govern import Assessment, Escalation, Option, Verdict, govern

DECIDED, NOTHING_ADMISSIBLE, BAD_INPUT, ESCALATED = range(4)

# For each JSON key, the attribute that it fills and how to read it.
_Layout: TypeAlias = dict[str, tuple[str, Callable[[Node], Any]]]
_Record = TypeVar("_Record", Option, Norm)


def judge(request: object) -> tuple[dict[str, Any], int]:
    """Decides a request, and returns the certificate and the exit code. Raises `BadInput`."""
    fields = checked(request).fields(required=["options"], optional=["req", "norms", "semiring"])
    verdict = govern(
        _distinct(fields["options"], _option),
        _requirement(fields.get("req", Node({}))),
        _distinct(fields.get("norms", Node([])), _norm),
        semiring=SEMIRINGS[fields["semiring"].one_of(SEMIRINGS)] if "semiring" in fields else TROPICAL,
    )
    exit_code = ESCALATED if verdict.escalation else DECIDED if verdict.decision else NOTHING_ADMISSIBLE
    return certificate(verdict), exit_code


def certificate(verdict: Verdict) -> dict[str, Any]:
    return {
        "decision": verdict.decision.id if verdict.decision else None,
        "forcedByObligation": verdict.forced_by_obligation,
        "escalation": _escalation(verdict.escalation) if verdict.escalation else None,
        "margin": _to_three_places(verdict.margin),
        "semiring": verdict.semiring.name,
        "ranking": [
            {"id": each.option.id, "score": each.score, "status": each.ruling.status.value} for each in verdict.ranking
        ],
        "deonticallyVetoed": [_veto(each) for each in verdict.deontically_vetoed],
        "alethicallyVetoed": [
            {"id": each.option.id, "failures": _failures(each.failures)} for each in verdict.alethically_vetoed
        ],
        "layers": ["alethic", "deontic", "axiological"],
        "note": _note(verdict),
    }


def _read(node: Node, layout: _Layout, *required: str) -> dict[str, Any]:
    fields = node.fields(required=required, optional=[key for key in layout if key not in required])
    return {layout[key][0]: layout[key][1](field) for key, field in fields.items()}


def _distinct(node: Node, read: Callable[[Node], _Record]) -> list[_Record]:
    records, places = [], dict[str, str]()
    for item in node.items():
        record = read(item)
        if (first := places.setdefault(record.id, item.path)) != item.path:
            item.members()["id"].fail(f'"{record.id}" is already the id of {first}')
        records.append(record)
    return records


def _option(node: Node) -> Option:
    layout: _Layout = {
        "id": ("id", _name),
        "value": ("value", _value),
        "utility": ("utility", _nullable(Node.number)),
        "ctx": ("context", lambda context: {key: field.value for key, field in context.members().items()}),
    }
    attributes: dict[str, Any] = {"context": {}} | _read(node, layout, "id")
    return Option(**attributes)


def _value(node: Node) -> Value:
    layout: _Layout = {
        "n": ("count", Node.number),
        "kappa": ("cyclic", Node.flag),
        "beta": ("confidence", _share),
        "sigma": ("conflicts", lambda tags: frozenset(_texts(tags))),
        "pi": ("phase", _nullable(_phase)),
        "iota": ("iota", _nullable(Node.text)),
        "psi": ("psi", _nullable(Node.text)),
        "authority": ("authority", _texts),
        "audit": ("audit", _texts),
        "denyDefault": ("deny_default", Node.flag),
    }
    return Value(**_read(node, layout))


def _requirement(node: Node) -> Requirement:
    layout: _Layout = {
        "beta_min": ("min_confidence", _share),
        "sigma_empty": ("conflict_free", Node.flag),
        "acyclic": ("acyclic", Node.flag),
        "phase": ("phase", _nullable(_phase)),
        "forward_from": ("forward_from", _nullable(_phase)),
        "deny_default": ("must_allow", lambda mode: bool(mode.one_of(["must_allow"]))),
        "authorized": ("authorized", Node.flag),
    }
    return Requirement(**_read(node, layout))


def _norm(node: Node, required: tuple[str, ...] = ("id", "modality")) -> Norm:
    layout: _Layout = {
        "id": ("id", _name),
        "modality": ("modality", lambda modality: Modality(modality.one_of(list(Modality)))),
        "condition": ("condition", lambda given: unconditionally if given.value is None else read_condition(given)),
        "priority": ("priority", Node.number),
        "ctd": ("repair", _nullable(lambda repair: _norm(repair, required=("id",)))),
        "target": ("target", _nullable(Node.text)),
    }
    attributes: dict[str, Any] = {"modality": Modality.OBLIGATORY} | _read(node, layout, *required)
    return Norm(**attributes)


def _nullable(read: Callable[[Node], object]) -> Callable[[Node], object]:
    return lambda node: None if node.value is None else read(node)


def _name(node: Node) -> str:
    return node.text() or node.fail("an id cannot be empty")


def _share(node: Node) -> float:
    return node.number() if 0 <= node.number() <= 1 else node.fail(f"{node.value} is not between 0 and 1")


def _phase(node: Node) -> Phase:
    return Phase(node.one_of(list(Phase)))


def _texts(node: Node) -> tuple[str, ...]:
    return tuple(item.text() for item in node.items())


def _failures(failures: tuple[Failure, ...]) -> list[dict[str, str]]:
    return [{"family": failure.family.value, "why": failure.why} for failure in failures]


def _escalation(escalation: Escalation) -> dict[str, Any]:
    return {
        "required": True,
        "repair": escalation.repair,
        "reason": escalation.reason,
        "blockedOption": escalation.blocked.option.id,
        "blockedBy": _failures(escalation.blocked.failures),
    }


def _veto(assessment: Assessment) -> dict[str, Any]:
    ruling = assessment.ruling
    prohibitions = [norm.id for norm in ruling.side(Modality.FORBIDDEN)]
    reasons = [f"{name} forbids it" for name in prohibitions]
    reasons += [f"{error.norm.id} could not be judged ({error.why})" for error in ruling.errors]
    return {
        "id": assessment.option.id,
        "status": ruling.status.value,
        "overridable": not ruling.errors,
        "by": prohibitions + [error.norm.id for error in ruling.errors],
        "overridden": [norm.id for norm in ruling.overridden],
        "why": "; ".join(reasons),
    }


def _to_three_places(margin: float | None) -> float | None:
    """Halves round up, as in JavaScript, where a margin that overflows is printed as null too."""
    if margin is None or not margin * 1000 < 2**1023:
        return None
    thousandths = math.floor(margin * 1000 + 0.5)
    return thousandths / 1000 if thousandths % 1000 else thousandths // 1000


def _note(verdict: Verdict) -> str:
    if verdict.escalation:
        return f"Escalated to {verdict.escalation.repair}: {verdict.escalation.reason}."
    if verdict.decision is None:
        infeasible, forbidden = len(verdict.alethically_vetoed), len(verdict.deontically_vetoed)
        return f"Nothing is admissible: {infeasible} infeasible, {forbidden} forbidden."
    pool = "obligatory" if verdict.forced_by_obligation else "permitted"
    return f"Chose {verdict.decision.id}, the best of the options that are feasible and {pool}."
