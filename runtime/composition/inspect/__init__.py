"""Explanations, reports and diffs of stored generations. Start with `inspector`."""
