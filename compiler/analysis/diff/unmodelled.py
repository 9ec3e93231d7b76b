"""Finds changes to the parts of a plan whose effect the diff does not model. Any such change leaves it undecided.

The table lists the fields that are modelled, so a new field of a plan counts as unmodelled until it is entered here.
"""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any, TypeAlias

from cc2.compiler.model import codec, plans
from cc2.compiler.semantics import Audience, RequiresPart, Rule, VerdictPlan

from .comparison import Comparison

# By what it is called in a note, the digests of each unknown part.
Parts: TypeAlias = dict[str, frozenset[str]]

_COMPARED: Mapping[type, str] = {
    plans.Program: "facts scopes agents environments coalitions tests former_coalitions former_owners earlier_owners",
    plans.FactPlan: "name initially known_to",
    plans.Capability: """name requires sets clears may_set may_clear times cost confidence latency min_confidence
        accepts_from feeds_into phase args delegates_to repeatable fair tries reveals""",
    plans.Clause: "kind condition on weight cost calls terms",
    plans.ApprovalTerms: "by approvals expires",
    plans.Behavior: "name triggers_on clauses steps",
    plans.Call: "tool arguments",
    plans.Pipeline: "stages fault",
    plans.Choose: "options",
    plans.Deliberate: "condition",
    plans.Emit: "event fields",
    plans.Composition: "tool_view all_tools",
    plans.ScopePlan: "path composition capabilities clauses",
    plans.AgentPlan: "name revision scope profile composition capabilities clauses behaviors",
    plans.CoalitionPlan: (
        "name revision agents ensure against broadcast common_knowledge claims clauses compose runtime"
    ),
    plans.Assertion: "condition",
    plans.Claim: "agent task priority",
    VerdictPlan: "agent revision facts capabilities rules behaviors tools preconditions",
    Rule: "clause holder_kind holder audience",
    RequiresPart: "condition audience",
    Audience: "agents scopes",
    # Any other record is a node of an expression.
    object: """value items keys name digest operand operands left right root tool part operator quantifier collection
        body argument signed fact threshold text function binder condition nested tools where within across""",
}
_KNOWN = {kind: frozenset(names.split()) for kind, names in _COMPARED.items()}
_WORDS = {
    "plugins": "plugin",
    "providers": "provider of",
    "requires": "requirement",
    "optional": "optional requirement",
    "capability_view": "view of capabilities",
}


def unmodelled(record: object, owner: str) -> Parts:
    """The unknown parts of the record and of all in it."""
    found: dict[str, set[str]] = {}
    for label, digest in _search(record):
        found.setdefault(f"the {label} of {owner}", set()).add(digest)
    return {label: frozenset(digests) for label, digests in found.items()}


def compare_unmodelled(old: Parts, new: Parts) -> Comparison:
    changed = (label for label in {**old, **new} if old.get(label) != new.get(label))
    return Comparison.combined(
        not_modelled(f"{label} {'was added' if label not in old else 'changed' if label in new else 'was removed'}")
        for label in changed
    )


def not_modelled(change: str) -> Comparison:
    return Comparison.undecided(f"{change}, and what that does is not modelled")


def _search(value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _search(item)
    elif is_dataclass(value):
        known = next(_KNOWN[kind] for kind in type(value).__mro__ if kind in _KNOWN)
        for entry in fields(value):
            item = getattr(value, entry.name)
            if entry.name in known:
                yield from _search(item)
            elif entry.compare and item != _default(entry):
                yield from _unknown(value, entry.name, item)


def _unknown(record: Any, name: str, item: Any) -> Iterator[tuple[str, str]]:
    word = _WORDS.get(name, name.replace("_", " "))
    if isinstance(record, plans.Composition) and isinstance(item, Mapping):
        yield from ((f"{word} {key}", codec.digest(entry)) for key, entry in item.items())
    elif isinstance(
        record, plans.Composition | plans.AgentPlan | plans.ScopePlan | plans.CoalitionPlan | plans.Program
    ):
        yield word, codec.digest(item)
    else:
        # An unknown option may change what the rest of its record means, so the record counts as a whole.
        yield word, codec.digest(record)


def _default(entry: Field[Any]) -> object:
    return entry.default if entry.default_factory is MISSING else entry.default_factory()
