"""Warnings about programs that are valid but probably mistaken. Start at `warnings.py`."""
