"""How far the run of a behavior or a coalition has come, and how that is stored.

The names of the records' fields, and of their subclasses' fields, are a stored format.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from cc2.compiler.semantics import WITHHELD, plain, value_at

from ..calls import CallResult, fits, readable, step_id, unwrapped
from ..runs import HarnessRunContext, RunLost, store_key
from ..store import ENCRYPTED, Transaction
from ..store.repositories import progress as repository
from .tagged_json import SECRET_TAG, from_tagged, to_tagged

# The section of a run's checkpoint log that has the progress of its callees, by the delegating call.
_OF_CALLEES = "progress of callees"


@dataclass(kw_only=True)
class PlannedCall:
    """A call whose arguments are fixed. `step` is the id that its record has or will have, so it runs at most once.

    `secrets` are the `:secret` arguments, which no stream shows. `unsaved` names arguments that the store could not
    hold, and which are filled in again. An adapter keeps the calls that the tool itself makes under `namespace`, the
    ids of what the tool waits on in `waiting_on`, and what it has been told so far in `answers`.
    """

    tool: str
    actor: str | None
    # None in a call that release 0.1.0 planned, whose record the LangGraph adapter finds by `namespace`.
    step: str | None
    place: str
    namespace: str
    arguments: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, Any] = field(default_factory=dict, repr=False)
    unsaved: list[str] = field(default_factory=list)
    waiting_on: list[str] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def numbered(cls, run_id: str, number: int, tool: str, actor: str | None) -> Self:
        step = step_id(run_id, "planned call", number)
        place = step.removeprefix("call_")
        return cls(tool=tool, actor=actor, step=step, place=place, namespace=f"call:{place}")

    @property
    def call_id(self) -> str:
        return f"direct_{self.place[:12]}"

    def to_json(self, *, with_secrets: bool) -> dict[str, Any]:
        stored: dict[str, Any] = {"arguments": {}, "secrets": {}, "unsaved": [*self.unsaved]}
        secrets = unwrapped(self.secrets) if with_secrets else {}
        for group, values in (("arguments", self.arguments), ("secrets", secrets)):
            for name, value in values.items():
                try:
                    stored[group][name] = to_tagged(value)
                except ValueError:
                    stored["unsaved"].append(name)
        return vars(self) | stored | {"answers": {key: to_tagged(value) for key, value in self.answers.items()}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        tagged = ("arguments", "secrets", "answers")
        values: dict[str, Any] = {
            group: {name: from_tagged(item) for name, item in stored[group].items()} for group in tagged
        }
        return cls(**stored | values)


@dataclass(kw_only=True)
class Progress:
    """The call that is planned next, if any, and the results so far, as JSON.

    `result` is the latest, `results` has each tool's last, and `known` the keys of them all. `damaged_results` and
    `damaged_keys` name those that lost a part on their way to JSON. `lost` says that a result was too large to replay,
    so `known` has only the keys of those after it. `input` is the run's input as tagged JSON, if plain JSON would lose
    a part of it.
    """

    finished: bool = False
    calls_planned: int = 0
    call: PlannedCall | None = None
    result: Any = None
    results: dict[str, Any] = field(default_factory=dict)
    known: dict[str, Any] = field(default_factory=dict)
    damaged_results: list[str] = field(default_factory=list)
    damaged_keys: list[str] = field(default_factory=list)
    lost: bool = False
    input: Any = None

    def keep_input(self, given: Any) -> None:
        """Lets the steps after a pause read such parts as bytes, unless the input cannot be stored or is too large."""
        with suppress(Exception):
            if _lost_parts(given, plain(given)) and fits(tagged := to_tagged(given)):
                self.input = tagged

    def output(self) -> dict[str, Any]:
        return {"result": self.result, "results": dict(self.results)}

    def add_result(self, tool: str, result: CallResult) -> None:
        value = self.result = self.results[tool] = plain(result.value)
        entries = value if isinstance(value, dict) else {}
        tools, keys = {*self.damaged_results} - {tool}, {*self.damaged_keys} - entries.keys()
        if _lost_parts(result.value, value):
            tools.add(tool)
            keys.update(key for key, item in entries.items() if _lost_parts(value_at(result.value, [key]), item))
        self.damaged_results, self.damaged_keys = sorted(tools), sorted(keys)
        self.known = {} if result.lost else self.known | entries
        self.lost |= result.lost


async def save_progress(context: HarnessRunContext, progress: Progress) -> None:
    """Encrypts it on an encrypted thread, and on any other if it holds a secret. Raises if the run is not ours."""
    call = progress.call and progress.call.to_json(with_secrets=context.encryption_key is not None)
    stored = vars(progress) | {"call": call}
    text = json.dumps(stored)
    key, redactor = context.encryption_key, context.redactor
    if key is None and (SECRET_TAG in text or (redactor and redactor.value(stored) != stored)):
        key = await context.store.aread(store_key)
    text = key.encrypt_text(text) if key else text
    if context.delegation is not None:
        log = await context.checkpoints.open("run")
        with log.lock:
            log.update(_OF_CALLEES, {context.work_id: [text.encode()]})
        await log.flush_step()
        return
    write = repository.saving(context.run_id, context.epoch, text)
    if not await context.retry(lambda _: context.store.commit(write)):
        raise RunLost(f"run {context.run_id} is no longer held by this process", context.run_id)


async def load_progress(context: HarnessRunContext, progress: Progress) -> bool:
    """Fills it in from the store, and says whether the store had any."""
    of_callees = (await context.checkpoints.open("run")).sections.get(_OF_CALLEES, {}) if context.delegation else {}

    def load(tx: Transaction) -> str | None:
        if context.delegation is None:
            text = repository.get(tx, context.run_id)
        else:
            text = of_callees[context.work_id][0].decode() if context.work_id in of_callees else None
        if text is None or not text.startswith(ENCRYPTED):
            return text
        return (context.encryption_key or store_key(tx)).decrypt_text(text)

    if (text := await context.store.aread(load)) is None:
        return False
    stored = json.loads(text)
    vars(progress).update(stored, call=stored["call"] and PlannedCall.from_json(stored["call"]))
    return True


def count_nils(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(count_nils, value.values() if isinstance(value, dict) else value))
    return int(value is None or value is WITHHELD)


def _lost_parts(result: Any, as_json: Any) -> bool:
    """Whether a result's JSON has nil where the result has a value, such as NaN or an object."""
    return count_nils(as_json) > 0 and count_nils(as_json) != count_nils(readable(result))
