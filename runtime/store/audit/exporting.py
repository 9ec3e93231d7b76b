"""Exports the chain of certificates as CloudEvents, each small enough for any broker to pass on."""

import json
from collections.abc import Iterator
from typing import Any

from cc2.errors import Refused

from ..repositories import blobs
from ..transactions import TransactionSource
from .certificates import Certificate
from .verification import batches, edits_in

# CloudEvents obliges intermediaries to forward events of up to 64 KiB. This leaves some room for whoever wraps one.
_ROOM = 60_000
# JSON at most doubles when it is quoted.
_PART_CHARACTERS = 29_000
_SENTENCE_CHARACTERS = 1_000
_ALWAYS = ("outcome", "agent", "revision", "generation", "run", "rule")


def export(store: TransactionSource) -> Iterator[dict[str, Any]]:
    """Each event with its place in the chain. The first to name a verdict plan carries it, for judging offline.

    An event's digest is taken without the attributes that are added here. One that is too large comes abridged, and is
    followed by the parts of its whole text.
    """
    carried = set()
    for certificate in _intact_chain(store):
        added = {"cc2position": str(certificate.position), "cc2digest": certificate.digest, "cc2link": certificate.link}
        data = certificate.event["data"]
        if "evidence" in data and (plan := data.get("plan")) and plan not in carried:
            carried.add(plan)
            with store.read() as tx:
                added["cc2plan"] = blobs.get(tx, plan)
        # A callee's call was also judged by a plan for each of its callers.
        if plans := [
            each["plan"] for each in data.get("evidence", {}).get("callers", ()) if each["plan"] not in carried
        ]:
            carried.update(plans)
            with store.read() as tx:
                added["cc2callerplans"] = json.dumps({plan: blobs.get(tx, plan) for plan in plans})
        yield from within_size_limit(certificate.event | added)


def _intact_chain(store: TransactionSource) -> Iterator[Certificate]:
    """The chain as it stands and, if some of it is erased meanwhile, as far as the certificates that say so."""
    position, awaited = 0, set[str]()
    while True:
        start = position
        for batch in batches(store, after=start):
            with store.read() as tx:
                edits = edits_in(tx, batch)
            for each in batch:
                if fault := edits.get(each.id):
                    raise Refused(f"the certificate {each.id} was edited: {fault}; run `cc2 audit verify`")
                awaited.update(filter(None, [each.erased_by]))
                awaited.discard(each.id)
                position = each.position or position
                yield each
        if not awaited or position == start:
            return


def within_size_limit(event: dict[str, Any]) -> list[dict[str, Any]]:
    """The event itself or, if it is too large, its abridged form and then its parts."""
    return [event] if _size(event) <= _ROOM else list(_in_parts(event))


def _in_parts(event: dict[str, Any]) -> Iterator[dict[str, Any]]:
    text = json.dumps(event, separators=(",", ":"))
    starts = range(0, len(text), _PART_CHARACTERS)
    yield _abridged(event, len(starts))
    envelope = {name: event[name] for name in ("specversion", "source", "time", "datacontenttype", "cc2format")}
    for number, start in enumerate(starts, 1):
        data = {
            **dict.fromkeys(_ALWAYS),
            "outcome": "recorded",
            "sentence": f"part {number} of {len(starts)} of {event['id']}",
            "of": event["id"],
            "part": number,
            "text": text[start : start + _PART_CHARACTERS],
        }
        yield {**envelope, "id": f"{event['id']}.{number}", "type": "cc2.part", "data": data}


def _abridged(event: dict[str, Any], parts: int) -> dict[str, Any]:
    """The event without its plan, and with as many entries of its data as fit, the smallest first."""
    data, sentence = event["data"], event["data"]["sentence"]
    if len(sentence) > _SENTENCE_CHARACTERS:
        sentence = sentence[:_SENTENCE_CHARACTERS] + "…"
    kept = {**dict.fromkeys(_ALWAYS), "sentence": sentence}
    abridged = {name: value for name, value in event.items() if name != "cc2plan"} | {"cc2parts": parts, "data": kept}
    room = _ROOM - _size(abridged)
    for size, name in sorted((_size({name: value}), name) for name, value in data.items()):
        if (room := room - size) >= 0:
            kept[name] = data[name]
    return abridged


def _size(value: Any) -> int:
    """In the longest usual form of JSON on one line: ASCII, with a space after each separator."""
    return len(json.dumps(value))
