"""Checks and commits a change to the registry. Only `operations.publishing` drives it.

Start with `change` for the request, then `candidates` for the check and the commit.
"""
