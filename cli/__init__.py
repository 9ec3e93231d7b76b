"""The cc2 command."""
