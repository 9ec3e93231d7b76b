"""The built-in operators and functions of conditions, each described once by a `record.Builtin`.

`table` collects the records of `logic`, `comparisons`, `functions`, `run_data` and `temporal`.

To add a function of values, add one `function(...)` entry to `functions.py`, and its reference to
tests/compiler/semantics/references.py. The checker, gate, analyses, printer and editor need no change.
"""
