"""The gates of a coalition, each of which gives a `GateResult`, and the assumptions and recruits of a proof.

`games.py` has the gates that ask for a strategy, and `pipelines.py` those that ask about every play of a `compose`.
"""
