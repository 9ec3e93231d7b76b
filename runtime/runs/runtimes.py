"""Chooses the runtime (the execution engine) of a run: one that the host has registered, or a built-in one."""

from collections.abc import Callable
from typing import TypeAlias

from cc2.compiler.model import AgentPlan, CoalitionPlan
from cc2.compiler.wording import nearest
from cc2.errors import BadInput

from ..composition import Catalog
from .contract import AgentRuntime
from .errors import RuntimeUnavailable
from .pins import Pin

BuiltinRuntimeFactory: TypeAlias = Callable[[AgentPlan | CoalitionPlan, str | None], AgentRuntime | None]
"""Builds the runtime for a plan and the behavior to run, if any. None means that no built-in one can run the plan."""


class RuntimeSelector:
    """Chooses the behavior and the runtime of a new run, and finds the runtime that a paused run is pinned to."""

    def __init__(self, catalog: Catalog, builtin_runtime: BuiltinRuntimeFactory) -> None:
        self._catalog = catalog
        self._builtin_runtime = builtin_runtime

    def is_registered(self, name: str) -> bool:
        return self._catalog.runtime(name) is not None

    def behavior(self, pin: Pin, event: str | None) -> str | None:
        """The behavior that the event triggers or names. With no event, the only one of an agent with no runtime."""
        plan = pin.plan
        if not isinstance(plan, AgentPlan) or not plan.behaviors:
            return None
        if event is None and (plan.runtime is not None or self._builtin(pin, None) is not None):
            return None
        return _triggered_behavior(pin, plan, event)

    def for_start(self, pin: Pin, behavior: str | None) -> AgentRuntime:
        wanted = _registered_name(pin, behavior)
        runtime = (wanted and self._catalog.runtime(wanted)) or self._builtin(pin, behavior)
        if runtime is not None:
            return runtime
        if getattr(pin.plan, "runtime", None) is None:
            raise RuntimeUnavailable(f"{pin.identity} has nothing to run: give it a behavior or a runtime:")
        raise RuntimeUnavailable(
            f"{pin.identity} runs on the runtime {wanted}, which is not registered here; "
            "register it with harness.register_agent, in the function given to --app"
        )

    def for_resume(self, pin: Pin, behavior: str | None, *, name: str, version: str, run_id: str) -> AgentRuntime:
        """The runtime with the name and version that the run started on."""
        wanted = _registered_name(pin, behavior)
        runtime: AgentRuntime | None = self._catalog.runtime(name, version) if wanted else None
        if runtime is None and not (wanted and self.is_registered(wanted)):
            runtime = self._builtin(pin, behavior)
        if runtime is None or (runtime.name, version_of(runtime)) != (name, version):
            pinned = f"version {version} of the runtime {name}" if version else f"the runtime {name}"
            raise RuntimeUnavailable(
                f"run {run_id} of {pin.identity} is pinned to {pinned}, which is not registered here; "
                "it loses nothing by waiting, so register that and resume it, or cancel it"
            )
        return runtime

    def _builtin(self, pin: Pin, behavior: str | None) -> AgentRuntime | None:
        if pin.plan is None:
            return None
        # One runtime serves all of a plan's behaviors, and another serves the runs that have none.
        if (for_behaviors := behavior is not None) not in pin.builtin_runtimes:
            pin.builtin_runtimes[for_behaviors] = self._builtin_runtime(pin.plan, behavior)
        runtime: AgentRuntime | None = pin.builtin_runtimes[for_behaviors]
        return runtime


def version_of(runtime: AgentRuntime) -> str:
    return str(getattr(runtime, "version", ""))


def _registered_name(pin: Pin, behavior: str | None) -> str | None:
    """The name of the registered runtime that would serve the run. No behavior uses one, and no pipeline."""
    if (pin.team is not None and not pin.chooses) or behavior is not None:
        return None
    return getattr(pin.plan, "runtime", None) or pin.name


def _triggered_behavior(pin: Pin, plan: AgentPlan, event: str | None) -> str | None:
    found = [name for name, behavior in plan.behaviors.items() if event is None or event in behavior.triggers_on]
    if event in plan.behaviors and (not found or event in found):
        return event
    if len(found) == 1:
        return found[0]
    events = sorted({each for name, behavior in plan.behaviors.items() for each in behavior.triggers_on or (name,)})
    if event is None:
        raise BadInput(f"{pin.identity} has several behaviors, so a run needs an event: {', '.join(events)}")
    if found:
        raise BadInput(
            f"{event} triggers {' and '.join(found)} of {pin.identity}; give one of these names as the event"
        )
    close = nearest(event, events)
    hint = f"did you mean {close}?" if close else f"its events are {', '.join(events)}"
    raise BadInput(f"no behavior of {pin.identity} triggers on {event}; {hint}")
