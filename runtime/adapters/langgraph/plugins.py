"""Where environments that were installed from an earlier commit look for the built-in plugin types."""

from cc2.runtime.adapters.mcp.plugin import mcp
from cc2.runtime.adapters.models.plugins import chat_model, prompt

__all__ = ["chat_model", "mcp", "prompt"]
