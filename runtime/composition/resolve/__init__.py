"""Works out what each scope sees, without running any plugin. Start with `resolver`."""

from .declarations import PluginEntry, ScopeDeclarations, ScopeProblem
from .generation import GenerationResolver, Overlay, StoredAppInfo
from .impact import Impact, impact_between, sorted_ids
from .offered_names import offered_name_problems, renamed_tools
from .plugin_checks import PluginChecks, plugin_checks
from .providers import ChoiceStatus
from .resolver import ResolvedScope, WiredPlugin, resolve, unknown_plugin
from .tool_access import undeclared_tools, uninheritable_tools
from .tool_arguments import argument_problems

__all__ = [
    "ChoiceStatus",
    "GenerationResolver",
    "Impact",
    "Overlay",
    "PluginChecks",
    "PluginEntry",
    "ResolvedScope",
    "ScopeDeclarations",
    "ScopeProblem",
    "StoredAppInfo",
    "WiredPlugin",
    "argument_problems",
    "impact_between",
    "offered_name_problems",
    "plugin_checks",
    "renamed_tools",
    "resolve",
    "sorted_ids",
    "undeclared_tools",
    "uninheritable_tools",
    "unknown_plugin",
]
