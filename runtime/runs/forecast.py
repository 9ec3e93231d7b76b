"""Takes an approved call through the worker's own checks and verdict, on today's state, and writes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from secrets import token_hex
from typing import Any, NamedTuple, NoReturn

from cc2.compiler.semantics import nulls_withheld
from cc2.errors import Refused

from ..calls import (
    Caller,
    CallRequest,
    CheckedCall,
    Delegation,
    Hooks,
    JournalEntry,
    JudgedArguments,
    MountedTool,
    PolicyProvider,
    Precheck,
    PrecheckDenied,
    SecretMasker,
    StepRecord,
    StoredArguments,
    ThreadHistory,
    ToolCall,
    ToolPolicy,
    blanked,
    calls_in_doubt,
    could_repeat,
    denial_outside_plan,
    dumps,
    normalized,
    repeats_among,
    verdict_entry,
)
from ..gate import Situation
from ..observability import MASK, Redactor, Telemetry
from ..registry import Registry
from ..store import ENCRYPTED, Transaction
from ..store.repositories import runs, steps
from ..store.repositories.runs import RunRow
from .guards import GuardTool
from .past import PreviewedCalls
from .pins import Pin, PinCache
from .stored import caught_up, find_steps, missing_endings, reads, thread_events, thread_secrets, to_steps


class ForeseenVerdict(NamedTuple):
    """What the worker would store. `unseen` names what it can read and this process cannot."""

    entry: JournalEntry
    unseen: list[str]


def foreseen_verdict(
    tx: Transaction, registry: Registry, step: StepRecord, completed: Mapping[str, Any]
) -> ForeseenVerdict:
    """`step` has all its approvals, and `completed` are its arguments with the tool's defaults.

    Raises `Refused` or `KeyUnavailable` where only the worker can tell.
    """
    row, notes = runs.get(tx, step.run), step.notes
    pin = _pin(tx, registry, row)
    if pin.team is not None and steps.in_state(tx, row.id, "queued"):
        raise Refused("a move or a change of members has been reported to the run, and applies first")
    caller = _caller(tx, row, pin)
    # Only the tool's own types would tell the precheck that two spellings are one value.
    written = StoredArguments(normalized(step.arguments, notes.types))
    step = replace(step, arguments=written, notes=notes._replace(edits=normalized(dict(notes.edits), notes.types)))
    request = _request(tx, caller, step, completed)
    try:
        call = Precheck(caller, _StoredTool(step, pin), request, step)
        call.validate()
        checked = _as_stored(call.without_host(), step)
        if revoked := registry.revocation_over(tx, step.revocable_as):
            raise PrecheckDenied("revocation", revoked.sentence, checked.stored)
    except PrecheckDenied as denied:
        return ForeseenVerdict(denial_outside_plan(caller, request, step, denied.stored, denied.gate, denied.why), [])
    unseen = [name for name, item in checked.stored.items() if MASK in dumps(item)]
    if row.input.startswith(ENCRYPTED):
        unseen.append("a secret in the run's input")
    return ForeseenVerdict(_judged(tx, caller, pin, step, checked), unseen)


def _pin(tx: Transaction, registry: Registry, row: RunRow) -> Pin:
    """The run's own. A guard's call goes to the live revision, unless a guard that keeps its revision is still open."""
    keeps_revision = not row.is_guard or row.kind == "coalition" or (row.live_thread and row.worker)
    generation = row.generation if keeps_revision else registry.current(tx)
    pin = PinCache(registry, for_guards=row.is_guard).at(tx, generation, row.kind, row.agent)
    if row.is_guard and pin.plan is None:
        raise Refused(f"{row.agent} has been retired, so no new guard can ask for the call again")
    return pin


def _caller(tx: Transaction, row: RunRow, pin: Pin) -> Caller:
    masker = SecretMasker(Redactor(), thread_secrets(tx, row.thread), pin.secret_inputs)
    history = caught_up(tx, pin, ThreadHistory(pin, thread=row.thread))
    history.advance(missing_endings(tx, history))
    # The input that people are shown, or a forecast would confirm a guess at a secret in it.
    given = reads.run(tx, row.id).input
    is_whole = row.input_whole and not row.input.startswith(ENCRYPTED)
    return Caller(
        run_id=row.id,
        thread_id=row.thread_id,
        generation_id=pin.generation_id,
        actor=lambda name: pin.actor(name, history.team.gates if history.team else None),
        situation=Situation(
            behavior=row.behavior,
            input=given if is_whole else nulls_withheld(given),
            user=row.user_id,
            tenant=row.tenant_id,
        ),
        history=history,
        masker=masker,
    )


def _request(tx: Transaction, caller: Caller, step: StepRecord, completed: Mapping[str, Any]) -> CallRequest:
    # The precheck takes a mask for a model's mistake, so each secret gets a stand-in, which it masks again.
    stand_ins = {name: token_hex(16) for name in step.notes.secret_arguments if completed.get(name) == MASK}
    situations = [caller.situation]
    for above in find_steps(tx, [call.step for call in step.notes.callers]):
        behavior = above.notes.callee and above.notes.callee.behavior
        situations.append(replace(caller.situation, behavior=behavior, input=_without_masks(above.arguments)))
    return CallRequest(
        id=step.call_id,
        tool=step.tool,
        arguments={**step.arguments, **stand_ins},
        validate=lambda _: {**completed, **stand_ins},
        actor=step.path if step.parent or caller.history.team else None,
        delegation=Delegation(step.actor, tuple(step.notes.callers), tuple(situations)) if step.parent else None,
        callee=step.notes.callee,
    )


def _as_stored(call: CheckedCall, step: StepRecord) -> CheckedCall:
    """The call with only what the store knows of its secrets, and of why its host wants it approved."""
    secrets = {name: item for name, item in call.stored.items() if name in step.notes.secret_arguments}
    asked = next((rule["why"] for rule in step.details.get("rules", ()) if rule["gate"] == "approval"), None)
    judged = JudgedArguments(_without_masks(call.stored) | secrets)
    return replace(call, judged=judged, needs_approval=call.needs_approval or asked)


def _without_masks(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: blanked(item, lambda text: MASK in text) for name, item in arguments.items()}


def _judged(tx: Transaction, caller: Caller, pin: Pin, step: StepRecord, call: CheckedCall) -> JournalEntry:
    history, request, repeated = caller.history, call.request, []
    if could_repeat(caller, call):
        owner = step.actor if pin.team is None else pin.name, caller.situation.tenant, caller.situation.user
        elsewhere = [] if caller.thread_id else to_steps(tx, steps.open_without_thread(tx, "unknown", *owner))
        in_doubt = find_steps(tx, calls_in_doubt(caller, step, elsewhere))
        repeated = repeats_among(caller, step, call, in_doubt, is_coalition_step=bool(pin.team and not step.parent))
    if charged := call.unchanged and step.id in history.overall.open_calls:
        history = history.without(thread_events(tx, history.thread), step.id)
    past = PreviewedCalls(tx, pin.generation, history.callers)
    above = [history.of(path).reading(past) for path in request.delegation.paths[:-1]] if request.delegation else []
    state = history.before_call(request.actor, step.tool).reading(past)
    entry = verdict_entry(caller, step, call, state, tx.now(), repeated, charged=charged, above=above)
    # The gate takes a lookup that fails for a denial.
    if past.refusal is not None:
        raise past.refusal
    return entry


class _StoredTool:
    """The `Toolbox` of a process that has no app: the step's tool, with no hook and no policy provider."""

    policies: Sequence[PolicyProvider] = ()

    def __init__(self, step: StepRecord, pin: Pin) -> None:
        self.hooks = Hooks((), Telemetry())
        described: Any = GuardTool(step.tool, args_schema=step.notes.schema)
        mounted = MountedTool(name=step.tool, policy=ToolPolicy(), owner="", parameters=None, tool=described)
        visible = pin.visible_tools.get(step.actor) if step.notes.fingerprint else None
        self.tools = {step.tool: mounted} if visible is None or step.tool in visible else {}

    def why_absent(self, actor: str, tool: str) -> str:
        return f"{actor} may not call {tool}, which a `view tools:` leaves out"

    async def authorize(self, call: ToolCall) -> NoReturn:
        raise AssertionError("there is no policy provider to ask")
