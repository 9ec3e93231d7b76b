"""Short stable names for values."""

import hashlib
import json

_dumps = json.JSONEncoder(sort_keys=True, default=repr).encode


def digest(*parts: object) -> str:
    """32 hex digits, which is also the form of LangGraph's interrupt ids."""
    return hashlib.sha256(_dumps(parts).encode()).hexdigest()[:32]


def qualified_name(thing: object) -> str:
    """Of a class or a function, or else of the object's class."""
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}"
