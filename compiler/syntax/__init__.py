"""Text to a generic syntax tree."""
