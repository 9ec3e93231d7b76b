"""Finds the calls of a run that release 0.1.0 paused, whose keys were made of another form of their arguments.

The digests here are a stored format.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from cc2.runtime.calls import StepRecord, stable_form

from ..digests import digest

# A set was named in the order of the process's hash seed. This many tries cover every order of seven items.
MOST_FORMS = 5040


class OlderCallKeys:
    """The steps of one run that have such a key. They are those with no digest of their request."""

    def __init__(self, steps: Iterable[StepRecord]) -> None:
        self._by_tool: dict[str, dict[str, StepRecord]] = defaultdict(dict)
        for step in steps:
            if step.kind == "call" and step.notes.request_digest is None:
                self._by_tool[step.tool][step.notes.place or ""] = step
        self._taken: set[Hashable] = set()

    def take(
        self,
        tasks: Sequence[str],
        actor: str | None,
        tool: str,
        call_id: str | None,
        arguments: Mapping[str, Any],
        *,
        attempt: Hashable,
        number: int,
    ) -> StepRecord | None:
        """The step of this call, which is the `number`th of its kind in the attempt. No attempt gets a step twice."""
        if not (steps := self._by_tool.get(tool)):
            return None
        ids = [call_id] if call_id else [None, ""]
        for form in _forms(arguments, steps.values()):
            for task, given, count in itertools.product(tasks, ids, range(1, number + 1)):
                step = steps.get(digest(digest(task, actor, tool, given, form), count))
                if step is not None and (attempt, step.id) not in self._taken:
                    self._taken.add((attempt, step.id))
                    return step
        return None


def _forms(arguments: Mapping[str, Any], steps: Iterable[StepRecord]) -> Iterator[Any]:
    """Each form that the arguments may have had before they went through a checkpoint, the likeliest first."""
    choices = [
        _values(value, (step.arguments[name] for step in steps if name in step.arguments))
        for name, value in arguments.items()
    ]
    for values in itertools.islice(itertools.product(*choices), MOST_FORMS):
        try:
            given = dict(zip(arguments, values, strict=True))
            yield to_jsonable_python(given, bytes_mode="hex", fallback=lambda value: type(value).__name__)
        except ValueError:
            yield sorted(map(str, arguments))


def _values(value: Any, stored: Iterable[Any]) -> list[Any]:
    if isinstance(value, set | frozenset):
        return list(itertools.islice(itertools.permutations(value), MOST_FORMS))
    if _holds_set(value):
        parts = _parts(value)
        keys = parts if isinstance(parts, Mapping) else range(len(parts))
        orders = itertools.islice(itertools.product(*(_values(parts[key], ()) for key in keys)), MOST_FORMS)
        return [dict(zip(keys, each, strict=True)) if isinstance(parts, Mapping) else each for each in orders]
    # The store kept what a checkpoint may have rewritten, such as half of a surrogate pair.
    form = stable_form(value)
    alike = {repr(each): each for each in stored if each != value and stable_form(each) == form}
    return [value, *alike.values()]


def _holds_set(value: Any) -> bool:
    parts = _parts(value)
    return isinstance(value, set | frozenset) or any(
        map(_holds_set, parts.values() if isinstance(parts, Mapping) else parts)
    )


def _parts(value: Any) -> Any:
    """A map or a sequence of what a value holds, as Pydantic would write it."""
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {entry.name: getattr(value, entry.name) for entry in dataclasses.fields(value)}
    return value if isinstance(value, Mapping | list | tuple) else ()
