"""The names under which a model is offered a server's tools. Rules and certificates keep the tools' own names."""

import re
import zlib
from collections.abc import Mapping

from cc2.compiler.semantics import VerdictPlan, show_atom
from cc2.runtime.calls import MountedTool, RemoteTool

from .declarations import ScopeProblem

# What OpenAI, Anthropic, Google and Amazon all accept. MCP also allows dots, and 128 characters.
_ACCEPTED = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def renamed_tools(tools: Mapping[str, MountedTool]) -> dict[str, str]:
    """From each offered name to its tool's own, where the two differ."""
    renamed: dict[str, str] = {}
    for name in sorted(tools):
        if isinstance(tools[name].tool, RemoteTool) and not _ACCEPTED.fullmatch(name):
            offered = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
            while len(offered) > 64 or offered in tools or offered in renamed:
                offered = f"{offered[:55]}_{zlib.crc32(ascii((name, offered)).encode()):08x}"
            renamed[offered] = name
    return renamed


def offered_name_problems(plan: VerdictPlan, tools: Mapping[str, MountedTool], path: str) -> list[ScopeProblem]:
    """A problem for each capability that has a tool's offered name, as its rules would not cover that tool."""
    return [
        ScopeProblem(
            code="offered_name",
            message=f"agent {plan.agent}: {offered} is only what a model calls the tool {own}",
            path=path,
            span=plan.capabilities[offered].span,
            hint=f"write {show_atom(own)}",
        )
        for offered, own in renamed_tools(tools).items()
        if offered in plan.capabilities
    ]
