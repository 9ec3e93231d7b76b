"""Solves games and searches pipelines on binary decision diagrams (BDDs), with the oxidd library.

Start at `games.py`, or at `pipeline_search.py` for a coalition with `compose`. Both work backward through the preimages
of `model.py`. `counterexamples.py` turns a solved game into traces.
"""
