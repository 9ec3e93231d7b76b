"""The view that an engine has of a coalition whose steps it chooses."""

from collections.abc import Mapping
from dataclasses import replace

from cc2.runtime.composition import MountedView
from cc2.runtime.gate import CoalitionGate


def joint_view(root: MountedView, members: Mapping[str, MountedView], gates: CoalitionGate) -> MountedView:
    """The root scope's view with the members' tools in place of its own, each as the member that calls it has it."""
    views = {name: members[name] for name in gates.plan.agents}
    key = (joint_view, gates.plan.name)
    made_from = (gates, *views.values())
    if (kept := root.cache.get(key)) is None or kept[0] != made_from:
        names = dict.fromkeys(name for view in views.values() for name in view.tools)
        callers = {name: views[gates.caller_of(name)] for name in names}
        tools = {name: view.tools[name] for name, view in callers.items() if name in view.tools}
        kept = root.cache[key] = (made_from, replace(root, tools=tools, denied_tools={}, cache={}))
    joint: MountedView = kept[1]
    return joint
