"""Runs, steps and threads as records, converted from and to the rows of `store/repositories`.

`reads.py` has the queries whose results people may see. The other modules also serve runs, which read secrets.
"""
