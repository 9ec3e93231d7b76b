"""Example programs, and the tools that they run."""
