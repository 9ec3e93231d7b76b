"""A coalition's part of a program as a finite game, with no decision diagrams.

Start at `arena.py`. `lowering.py` turns conditions into propositions, `factory.py` turns capabilities into actions, and
`explicit.py` defines what a move does to one state.
"""
