"""`guard.wrap`: a function that runs another only when the gate allows the call."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol, TypedDict, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, create_model

from cc2.errors import Cc2Error, InvalidSpec, StoreError

from ..calls import ToolEnd, ToolRaised, ToolReturn, same_form
from ..gate import Outcome
from ..observability import TOOL_SPAN, Telemetry
from ..runs import CallDenied, CallWaiting, GuardCore, GuardDecision, GuardTool, RunFailed, working_for

# The classes, by package and name, of what frameworks pass to a tool beside the model's arguments.
_CONTEXT_TYPES = frozenset((("pydantic_ai", "RunContext"), ("agents", "RunContextWrapper"), ("mcp", "Context")))


class WrapOptions(TypedDict, total=False):
    """The keyword arguments of `wrap`. docs/guard.md describes them."""

    name: str | None
    wait: float
    timeout: float | None
    call_id: Callable[..., str | None] | None
    context: str | Collection[str]
    raises: bool


class CallJudge(Protocol):
    """What a wrapped function needs of its guard."""

    core: GuardCore
    telemetry: Telemetry

    def authorize(
        self, tool: GuardTool, arguments: Mapping[str, Any], call_id: str | None, wait: float
    ) -> GuardDecision: ...

    async def aauthorize(
        self, tool: GuardTool, arguments: Mapping[str, Any], call_id: str | None, wait: float
    ) -> GuardDecision: ...

    def complete(self, call: str | GuardDecision, end: ToolEnd) -> GuardDecision: ...

    async def acomplete(self, call: str | GuardDecision, end: ToolEnd) -> GuardDecision: ...


class _Invocation(NamedTuple):
    """One use of the wrapper: what to ask the guard, and the `context` that goes to the function unjudged."""

    question: tuple[GuardTool, Mapping[str, Any], str | None, float]
    context: Mapping[str, Any]
    # How many arguments the caller passed by position.
    by_position: int


class GuardedFunction:
    """A function as a guard's tool. The gate judges its arguments by name, with its defaults filled in.

    The caller's values reach it as they are. Only one that a reviewer or a hook has changed is made to fit its type.
    """

    def __init__(
        self,
        guard: CallJudge,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        wait: float = 0,
        timeout: float | None = None,
        call_id: Callable[..., str | None] | None = None,
        context: str | Collection[str] = (),
        raises: bool = True,
    ) -> None:
        self._guard, self._function, self._wait, self._timeout, self._call_id = guard, function, wait, timeout, call_id
        self._raises = raises
        self._name: str = name or getattr(function, "__name__", "")
        if not callable(function) or not (name or self._name.isidentifier()):
            raise InvalidSpec(f"wrap takes a function that has a name, or any callable with name=, not {function!r}")
        if any(map(_is_generator, (function, inspect.unwrap(function), type(function).__call__))):
            raise InvalidSpec(f"{self._name} is a generator, which would run only after its call had been completed")
        self._signature = inspect.signature(function)
        self._parameters = self._signature.parameters
        self._context = {context} if isinstance(context, str) else set(context)
        if unknown := sorted(self._context - self._parameters.keys()):
            raise InvalidSpec(f"{self._name} has no parameter named {unknown[0]}")
        if next(iter(self._parameters), "") == "self":
            self._context.add("self")
        judged = [each for each in self._parameters.values() if each.name not in self._context]
        self._named = {each.name: each for each in judged if each.kind is not each.VAR_KEYWORD}
        self._gathering = next((each.name for each in judged if each.kind is each.VAR_KEYWORD), None)
        self._defaults = {name: each.default for name, each in self._named.items() if each.default is not each.empty}
        self._defaults |= {name: () for name, each in self._named.items() if each.kind is each.VAR_POSITIONAL}
        self._required = [name for name in self._named if name not in self._defaults]

    def wrapper(self) -> Any:
        def guarded(*args: Any, **kwargs: Any) -> Any:
            invocation = self._invocation(args, kwargs)
            decision = self._guard.authorize(*invocation.question)
            if decision.outcome != "allow":
                return self._without_running(decision)
            try:
                with self._span(decision), working_for(self._guard.core.identity.owners_here()):
                    value = self._run(decision, invocation)
            except BaseException as error:
                with self._completing(decision):
                    self._guard.complete(decision, ToolRaised(error))
                raise
            # As from an async function behind a plain decorator, which has had no effect yet.
            if inspect.iscoroutine(value):
                return self._finish(decision, lambda: value)
            with self._completing(decision):
                return self._guard.complete(decision, ToolReturn(value)).result
            return _unwrapped(value)

        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            invocation = self._invocation(args, kwargs)
            decision = await self._guard.aauthorize(*invocation.question)
            if decision.outcome != "allow":
                return self._without_running(decision)
            return await self._finish(decision, lambda: self._run(decision, invocation))

        is_async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        wrapper = functools.wraps(self._function)(aguarded if is_async else guarded)
        wrapper.__name__ = getattr(self._function, "__name__", self._name)
        return wrapper

    def _without_running(self, decision: GuardDecision) -> Any:
        if decision.state == "returned":
            return decision.result
        if not self._raises:
            return decision.message
        raise (CallWaiting if decision.outcome in ("escalate", "running") else CallDenied)(decision)

    async def _finish(self, decision: GuardDecision, run: Callable[[], Awaitable[Any]]) -> Any:
        try:
            with self._span(decision), working_for(self._guard.core.identity.owners_here()):
                value = await run()
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                with self._completing(decision):
                    await self._guard.acomplete(decision, ToolRaised(error))
            raise
        with self._completing(decision):
            return (await self._guard.acomplete(decision, ToolReturn(value))).result
        return _unwrapped(value)

    @contextmanager
    def _completing(self, decision: GuardDecision) -> Iterator[None]:
        """The function has run. An error in place of its result would invite the caller to run it again."""
        try:
            yield
        except Cc2Error as error:
            if isinstance(error, RunFailed):
                raise
            fate = "; it goes to the inbox at its time limit" if isinstance(error, StoreError) else ""
            message = f"{self._name} ran as {decision.step}, and its outcome could not be stored{fate}: {error}"
            self._guard.telemetry.warn("guard.outcome", message)

    @contextmanager
    def _span(self, decision: GuardDecision) -> Iterator[None]:
        """It holds no argument, result or error text, as any may be private."""
        guard, failure = self._guard.core.identity, None
        assert guard.pin is not None
        about = {"agent": guard.agent, "agent_revision": guard.pin.revision, "generation_id": guard.pin.generation_id}
        about |= {"run_id": decision.run_id, "thread_id": guard.thread_id, "tool": decision.tool}
        with self._guard.telemetry.span(
            TOOL_SPAN, **about, call=decision.step, certificate=decision.certificate
        ) as span:
            try:
                yield
            except BaseException as error:
                span.fail(type(failure := error).__name__)
        if failure is not None:
            raise failure

    # Arguments

    def _invocation(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> _Invocation:
        given = dict(self._signature.bind(*args, **kwargs).arguments)
        context = {name: item for name, item in given.items() if name in self._context or _is_context(item)}
        given = {name: item for name, item in given.items() if name not in context}
        if self._gathering is not None:
            if twice := self._named.keys() & (more := given.pop(self._gathering, {})).keys():
                raise TypeError(f"{self._name}() has two arguments named {min(twice)!r}, which no rule can tell apart")
            given |= more
        schema = {"required": [name for name in self._required if name not in context]}
        validate = functools.partial(self._validate, given, context)
        describe = functools.partial(self._model, context)
        tool = GuardTool(self._name, validate, schema, self._timeout, run_by_cc2=True, describe_arguments=describe)
        call_id = self._call_id and self._call_id(*args, **kwargs)
        return _Invocation((tool, given, call_id, self._wait), context, len(args))

    def _validate(
        self, given: Mapping[str, Any], context: Collection[str], arguments: dict[str, Any]
    ) -> dict[str, Any]:
        """`given` are the caller's arguments, and `arguments` the same after any edit or hook."""
        if missing := [name for name in self._required if name not in arguments and name not in context]:
            raise ValueError(f"{missing[0]} is missing")
        for name, value in arguments.items():
            if name in self._context or name in context or (name not in self._named and self._gathering is None):
                raise ValueError(f"{self._name} takes no argument named {name}")
            if name in self._named and not (name in given and same_form(value, given[name])):
                arguments[name] = self._typed(name, value)
        return self._defaults | arguments

    def _typed(self, name: str, value: Any) -> Any:
        with suppress(NameError, TypeError, PydanticUserError):
            return TypeAdapter(self._hint(name)).validate_python(value)
        return value

    def _hint(self, name: str) -> Any:
        if self._named[name].kind is not inspect.Parameter.VAR_POSITIONAL:
            with suppress(NameError, TypeError):
                return get_type_hints(self._function, include_extras=True).get(name, Any)
        return Any

    def _model(self, context: Collection[str]) -> Any:
        """A Pydantic model of what `_validate` takes."""
        fields: dict[str, Any] = {
            name: (self._hint(name), self._defaults.get(name, ...)) for name in self._named if name not in context
        }
        extra: Any = "forbid" if self._gathering is None else "allow"
        config = ConfigDict(extra=extra, arbitrary_types_allowed=True, protected_namespaces=())
        return create_model(self._name, __config__=config, **fields)

    def _run(self, decision: GuardDecision, invocation: _Invocation) -> Any:
        values = {**decision.arguments, **invocation.context}
        if self._gathering is not None:
            values[self._gathering] = {
                name: item for name, item in decision.arguments.items() if name not in self._named
            }
        bound = self._signature.bind_partial()
        bound.arguments.update({name: values[name] for name in self._parameters if name in values})
        bound.apply_defaults()
        # A decorator may read them from `kwargs`, so those that came by keyword go on by keyword.
        args, kwargs, parameters = list(bound.args), bound.kwargs, list(self._parameters.values())
        while invocation.by_position < len(args) <= len(parameters):
            if (last := parameters[len(args) - 1]).kind is not last.POSITIONAL_OR_KEYWORD:
                break
            kwargs[last.name] = args.pop()
        return self._function(*args, **kwargs)


def _is_generator(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _is_context(value: Any) -> bool:
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CONTEXT_TYPES for kind in type(value).__mro__)


def _unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, Outcome) else value
