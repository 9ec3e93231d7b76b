"""The commands that need no store: init, check, test, fmt, compile, lsp and govern."""
