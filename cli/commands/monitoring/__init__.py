"""The commands that show a store: serve, demo and audit."""
