"""The language server behind `cc2 lsp`. Start with `server`; the answers come from `compiler.editing`."""
