"""Warnings about programs that are valid but probably mistaken. Start at `warnings.py`."""

from .warnings import find_warnings

__all__ = ["find_warnings"]
