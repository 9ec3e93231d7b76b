"""The language server behind `cc2 lsp`."""
