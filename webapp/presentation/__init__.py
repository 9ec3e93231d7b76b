"""What the templates draw with: the Jinja environment, links, highlighting, diffs and diagrams."""
