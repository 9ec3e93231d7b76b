"""`expect :never`: a proof that an agent's gate allows no call for which a condition holds, or calls that refute it.

Start at `claims.py`. `steps.py` encodes what one more call does to a thread. `proof.py` looks for an invariant of those
steps, by `induction.py`, and `refutation.py` for the shortest run of them.
"""

from .claims import LABEL, NeverClaim
from .proof import is_proved
from .refutation import RefutingStep, refutations

__all__ = ["LABEL", "NeverClaim", "RefutingStep", "is_proved", "refutations"]
