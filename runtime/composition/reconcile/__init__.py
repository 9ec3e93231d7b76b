"""Publishes the changes that an app makes in Python, and keeps its worker registered. Start with `composer`."""
