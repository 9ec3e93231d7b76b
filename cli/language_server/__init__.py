"""The language server behind `cc2 lsp`. Start with `server`; the answers come from `compiler.editing`."""

from .server import make_server

__all__ = ["make_server"]
