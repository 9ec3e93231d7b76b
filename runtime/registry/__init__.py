"""What is published: generations, revisions, floors, proofs and revocations.

Start with `registry`, which runs and pages read through. `bindings` says how a generation is stored,
`history` reads the past, and `changes` makes the next generation.
"""

from . import bindings, history, proofs, revocations
from .bindings import PLAN_TYPES, Binding, Key
from .cache import LruCache
from .errors import AgentNotFound, AgentRetired, AgentRevoked, PublishRefused, Stale
from .proofs import StoredProof
from .records import (
    REVISED_KINDS,
    AgentView,
    CoalitionView,
    Delta,
    Kind,
    RevisedKind,
    generation_label,
    generation_number,
)
from .registry import Registry
from .revocations import Revocation, subject_of
from .snapshot import Snapshot

__all__ = [
    "PLAN_TYPES",
    "REVISED_KINDS",
    "AgentNotFound",
    "AgentRetired",
    "AgentRevoked",
    "AgentView",
    "Binding",
    "CoalitionView",
    "Delta",
    "Key",
    "Kind",
    "LruCache",
    "PublishRefused",
    "Registry",
    "RevisedKind",
    "Revocation",
    "Snapshot",
    "Stale",
    "StoredProof",
    "bindings",
    "generation_label",
    "generation_number",
    "history",
    "proofs",
    "revocations",
    "subject_of",
]
