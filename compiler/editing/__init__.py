"""Editor features for the language server and the playground: `formatting`, `hover` and `completion`."""

from .completion import completions
from .formatting import format_source
from .hover import hover_text

__all__ = ["completions", "format_source", "hover_text"]
