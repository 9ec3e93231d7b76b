"""A run's life in one process: `acquire.py` claims it, `execution.py` runs it, and `release.py` pauses or ends it."""
