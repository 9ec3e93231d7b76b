"""The database that holds everything which outlives a process: in memory, in a SQLite file or in PostgreSQL.

Start with `store.py`, which opens a store and hands out transactions. `repositories/` holds every query as a named
operation, over the tables in `tables.py`. `backends/` has what differs between the databases, and `audit/` has the
certificates and their hash chain.
"""
