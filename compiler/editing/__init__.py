"""Editor features for the language server and the playground: `formatting`, `hover`, `completion`, `reference`."""

from .completion import completions
from .formatting import format_source
from .hover import hover_text
from .reference import reference

__all__ = ["completions", "format_source", "hover_text", "reference"]
