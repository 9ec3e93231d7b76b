"""Views of what runs did and wait for: the overview, runs, the inbox and certificates."""
