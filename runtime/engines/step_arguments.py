"""Works out the arguments of a step of a behavior or a pipeline: those written, and those filled by name."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from cc2.compiler.model import EMIT_EVENT, Call, variables
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import plain, show, value_at

from ..calls import SecretMasker, dumps, fields_of
from ..gate import Situation, ThreadState, step_value
from ..observability import MASK
from .progress import PlannedCall, Progress, count_nils
from .step_caller import StepCaller
from .tagged_json import from_tagged

_COMPUTED = (ex.Apply, ex.Comprehension)
_WHY = "is missing or was too large to keep"


class ArgumentSources(NamedTuple):
    """What a step's arguments come from. `results` has each tool's last result in this run, and `known` their keys.

    The thread's state, and an input that is not `input_whole`, have nil for what was too large to keep. So `results`
    is what vouches for a nil, and it leaves out any result that has lost a part, as does `result`, the latest of them.
    `damaged` are such keys of `known`. If it is not `known_whole`, a lost result may have had any other key.
    """

    state: ThreadState
    situation: Situation
    input_whole: bool
    results: Mapping[str, Any]
    result: Any
    known: Mapping[str, Any]
    known_whole: bool
    damaged: Collection[str]


class FilledArguments(NamedTuple):
    """A step's arguments, and for each that cannot be had the reason. A step with such a fault must not run."""

    arguments: dict[str, Any]
    faults: dict[str, str]


def fill_step(caller: StepCaller, progress: Progress, call: Call, actor: str | None = None) -> FilledArguments:
    """The written arguments, and by name those that the capability lists or the tool requires."""
    calls, damaged = caller.context.calls, progress.damaged_results
    situation, input_whole = calls.situation, caller.context.input_whole
    if not input_whole and progress.input is not None:
        situation, input_whole = replace(situation, input=from_tagged(progress.input)), True
    sources = ArgumentSources(
        state=calls.state(actor),
        situation=situation,
        input_whole=input_whole,
        results={tool: each for tool, each in progress.results.items() if tool not in damaged},
        result=None if any(progress.results[tool] == progress.result for tool in damaged) else progress.result,
        known=progress.known,
        known_whole=not progress.lost,
        damaged=progress.damaged_keys,
    )
    _learn_derived_secrets(caller.context.masker, call, sources)
    if call.tool == EMIT_EVENT or (runner := caller.runners(actor).get(call.tool)) is None:
        return _fill(call, sources, by_name=(), accepted=None)
    by_name = runner.required.union(calls.gate(actor).listed_arguments(call.tool))
    return _fill(call, sources, by_name=by_name, accepted=runner.accepted)


async def arguments_to_send(caller: StepCaller, progress: Progress, call: PlannedCall, written: Call) -> dict[str, Any]:
    """The planned arguments. Any that the stored progress lacks is filled in again, or fails the run."""
    arguments = call.arguments | call.secrets
    secret = caller.context.pin.actor(call.actor).secret_arguments(call.tool)
    if missing := {*secret, *call.unsaved} - arguments.keys():
        values, faults = await caller.context.calls.evaluating(lambda: fill_step(caller, progress, written, call.actor))
        if lost := [fault for name, fault in faults.items() if name in missing]:
            caller.context.calls.stop("; ".join(lost))
        arguments |= {name: value for name, value in values.items() if name in missing}
    return arguments


def _learn_derived_secrets(masker: SecretMasker, call: Call, sources: ArgumentSources) -> None:
    """A function such as `downcase` respells a secret, so that no mask would match it. Its result is a secret too."""
    parts = [part for node in call.arguments.values() for part in ex.walk(node) if isinstance(part, _COMPUTED)]
    # What uses a variable has no value by itself. The comprehension around it has.
    parts = [part for part in parts if not variables.free_variables(part)]
    for part in parts:
        fields = (
            each
            for each in ex.walk(part)
            if isinstance(each, ex.Field | ex.Last | ex.Selected) and not variables.free_variables(each)
        )
        value, *read = (step_value(sources.state, each, sources.situation) for each in (part, *fields))
        masker.learn_derived(value, read)


def _fill(
    call: Call, sources: ArgumentSources, *, by_name: Collection[str], accepted: Collection[str] | None
) -> FilledArguments:
    """`by_name` are the parameters that may be filled by name. `accepted` are all the tool's, where they are known."""
    arguments = {name: step_value(sources.state, node, sources.situation) for name, node in call.arguments.items()}
    faults = {name: fault for name, node in call.arguments.items() for fault in _faults(node, sources)}
    if accepted is not None:
        faults |= {name: f"{call.tool} has no such parameter" for name in call.arguments if name not in accepted}
    given = _entries(sources.situation.input)
    named = {}
    for name in sorted(by_name):
        if name in call.arguments or (accepted is not None and name not in accepted):
            continue
        if name in sources.known:
            named[name] = _unmasked(name, sources)
            if (
                name in sources.damaged
                or count_nils(named[name]) != count_nils(sources.known[name])
                or MASK in dumps(named[name])
            ):
                faults[name] = "an earlier result gave it with a secret, or with a part that has no JSON form"
        elif not sources.known_whole:
            faults[name] = "an earlier result, which may have given it, was too large to keep"
        elif not sources.input_whole and (given is None or (name in given and count_nils(given[name]))):
            faults[name] = "the run's input was not kept whole"
        elif given is not None and name in given:
            named[name] = given[name]
    return FilledArguments(
        {name: value for name, value in (named | arguments).items() if name not in faults},
        {name: f"the argument {name} of {call.tool} cannot be had: {fault}" for name, fault in faults.items()},
    )


def _unmasked(name: str, sources: ArgumentSources) -> Any:
    """A run's results have `:secret` values masked, while the encrypted history of its thread has them whole."""
    value = sources.known[name]
    if MASK not in dumps(value):
        return value
    tools = [tool for tool, result in sources.results.items() if value_at(result, [name]) == value]
    found = [plain(value_at(sources.state.last, (tool, "result", name))) for tool in tools]
    # Two secrets have the same mask, so the tools that gave it must agree.
    return found[0] if found and all(each == found[0] for each in found) else value


def _faults(node: ex.Expression, sources: ArgumentSources) -> Iterator[str]:
    if isinstance(node, ex.ListOf | ex.MapOf):
        for item in ex.children(node):
            yield from _faults(item, sources)
    elif node != ex.Nil():
        value = step_value(sources.state, node, sources.situation)
        # In this order, since a host's input may hold itself.
        if not _is_whole(node, value, sources) and count_nils(value):
            yield f"{'' if value is None else 'a part of '}{show(node)} {_WHY}"


def _is_whole(node: ex.Expression, value: Any, sources: ArgumentSources) -> bool:
    """Whether each nil in the value is one that its source really gave."""
    match node:
        case ex.Field("input", keys):
            return sources.input_whole and (value is not None or _has_nil(sources.situation.input, keys))
        case ex.Field("result", keys):
            result = sources.result
        case ex.Last(tool, "result", keys):
            result = sources.results.get(tool)
        case _:
            return False
    return _has_nil(result, keys) if value is None else bool(value_at(result, keys) == value)


def _has_nil(source: Any, keys: tuple[str, ...]) -> bool:
    """Whether the last key is there with nil for its value, and not simply missing."""
    entries = _entries(value_at(source, keys[:-1])) or {}
    return bool(keys) and keys[-1] in entries and entries[keys[-1]] is None


def _entries(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        return value
    fields = fields_of(value)
    return fields and fields.values
