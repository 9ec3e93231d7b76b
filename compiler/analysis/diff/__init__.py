"""Diffs of meaning between two whole programs."""
