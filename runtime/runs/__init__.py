"""Runs: their pins and leases, and the boundary that every effect passes. Nothing here knows an engine."""
