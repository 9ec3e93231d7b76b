"""What happens between a coalition's steps, for runs and guards alike. Nothing here writes to the store.

`changes.py` proves a change of members or a revocation, and `questions.py` says what a person must answer before the
next step. `views.py` gathers the members' tools for an engine that chooses among them.
"""

from .changes import (
    MEMBERS,
    ChangeRefused,
    MemberChange,
    applied_change,
    change_entry,
    prove_change,
    revisions_of,
    revocation_entry,
)
from .questions import PASSING_KINDS, DueQuestion, due_question
from .views import joint_view

__all__ = [
    "MEMBERS",
    "PASSING_KINDS",
    "ChangeRefused",
    "DueQuestion",
    "MemberChange",
    "applied_change",
    "change_entry",
    "due_question",
    "joint_view",
    "prove_change",
    "revisions_of",
    "revocation_entry",
]
