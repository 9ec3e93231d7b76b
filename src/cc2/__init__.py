"""Write down what LLM agents may do, prove it, and enforce it on every effect.

Each name is imported on first use, so that `cc2 check` does not pay for the store or for LangGraph.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # `from cc2 import errors` asks here before it looks for a submodule.
        if name == "__all__" or name[0].isupper() or name in ("plugin", "secret"):
            return getattr(import_module("._public", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
