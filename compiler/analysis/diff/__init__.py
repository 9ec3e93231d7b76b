"""Diffs of meaning: whether a new program is looser or stricter than an old one. docs/diffs.md gives the rules.

Start at `programs.py`, whose result is the `Comparison` of `comparison.py`. `verdicts/` compares what two gates answer.
The other modules compare what surrounds the gate: behaviors, coalitions, and the parts that are not modelled.
"""
