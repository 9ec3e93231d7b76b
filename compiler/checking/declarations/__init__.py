"""Lowers each kind of declaration from syntax to its stored record. Start with `top_level`."""

from .top_level import Declaration, declarations, expansion

__all__ = ["Declaration", "declarations", "expansion"]
