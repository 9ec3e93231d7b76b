"""The verdict arithmetic: pure functions over frozen values, for deciding what an agent may and should do.

It has one module for each kind of question, which docs/arith.md calls a rung: `alethic` (what is feasible), `deontic`
(what is permitted), `axiological` (what is best), `temporal`, `reflexive`, `epistemic`, `strategic` and `resource`.
`govern` joins the first three into one decision, and is the place to start.
"""
