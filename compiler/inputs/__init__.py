"""Translates a program's JSON files (coalitions, CC1 agents and contracts) to .cc2 syntax. Start with `documents`."""

from .documents import read_documents

__all__ = ["read_documents"]
