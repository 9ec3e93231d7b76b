"""Leases: a worker holds a running run only for as long as it keeps renewing the run's lease in the store.

`heartbeat.py` renews leases, and `expiry.py` marks a run as lost when its lease has run out.
"""
