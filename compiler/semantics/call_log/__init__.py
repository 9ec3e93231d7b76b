"""Past calls in memory. Start with `log`. `indexing` gives a call its entry in an index, for a store too."""

from .indexing import entry_of, indexes_of, key_values
from .log import CallLog

__all__ = ["CallLog", "entry_of", "indexes_of", "key_values"]
