"""Encodes conditions and runs for the z3 solver. Start at `encoder.py`.

z3 is slow to import, so code that `cc2 check` loads imports this package only inside the function that needs it.
"""
