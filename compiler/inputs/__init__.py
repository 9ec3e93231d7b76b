"""Translates a program's JSON files (coalitions, CC1 agents and contracts) to .cc2 syntax. Start with `documents`."""

from .documents import read_documents
from .json_text import read_json

__all__ = ["read_documents", "read_json"]
