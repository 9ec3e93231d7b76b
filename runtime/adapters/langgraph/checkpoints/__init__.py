"""Where a graph's checkpoints are kept (`savers.py`), and how a thread is repaired after a run that ended early."""
