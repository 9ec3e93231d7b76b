"""Compiles what is typed, in a process of its own."""
