"""Checks and commits a change to the registry. Only `operations.publishing` drives it.

Start with `change` for the request, then `candidates` for the check and the commit.
"""

from . import candidates
from .candidates import candidate_program
from .change import Candidate, Change, Committed
from .draft import BindingsDraft

__all__ = ["BindingsDraft", "Candidate", "Change", "Committed", "candidate_program", "candidates"]
