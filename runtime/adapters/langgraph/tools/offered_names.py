"""The names under which a model is offered a server's tools. Rules and certificates keep the tools' own names."""

import re
from collections.abc import Mapping

from cc2.runtime.calls import RemoteTool
from cc2.runtime.composition import MountedView

from ..digests import digest

# What OpenAI, Anthropic, Google and Amazon all accept. MCP also allows dots, and 128 characters.
_ACCEPTED = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def renamed_tools(view: MountedView) -> Mapping[str, str]:
    """From each offered name to its tool's own, where the two differ."""
    if renamed_tools not in view.cache:
        renamed: dict[str, str] = {}
        for name in sorted(view.tools):
            if isinstance(view.tools[name].tool, RemoteTool) and not _ACCEPTED.fullmatch(name):
                offered = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
                if len(offered) > 64 or offered in view.tools or offered in renamed:
                    offered = f"{offered[:55]}_{digest(name)[-8:]}"
                renamed[offered] = name
        view.cache[renamed_tools] = renamed
    names: Mapping[str, str] = view.cache[renamed_tools]
    return names


def own_name(view: MountedView, offered: str) -> str:
    return renamed_tools(view).get(offered, offered)
