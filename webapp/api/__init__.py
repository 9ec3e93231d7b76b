"""The reads and actions of the pages, as JSON."""
