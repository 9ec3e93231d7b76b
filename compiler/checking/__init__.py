"""Syntax trees to a checked program: names, options and types."""
