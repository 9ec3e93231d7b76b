"""Judging a step that an agent chose, against an ordinary verdict with evidence."""
