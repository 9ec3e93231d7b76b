"""Uses of the gate with no live run: a program's `test` blocks, and confirming the examples that z3 finds."""
