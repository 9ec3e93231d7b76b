"""Every query and write, as named operations with one module for each kind of record.

An operation takes a transaction first, and takes and returns plain values and typed rows. `blobs.py` is the smallest
example. Statements are built once, at module level, so that SQLAlchemy compiles each only once. `registry/`
holds those of what is published.
"""
