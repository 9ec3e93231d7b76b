"""Lowers each kind of declaration from syntax to its stored record. Start with `top_level`."""
