"""The MCP gateway: a server that stands in front of others, and takes each call of a tool through the gate.

Start with `server.py`, which answers MCP's requests. `calls.py` takes one call through a guard, `upstreams.py` keeps
the servers behind it, and `unjudged.py` passes on resources and prompts. `stdio.py` and `http.py` are the two
transports, and each says who is calling.
"""

from .clients import GatewayClient
from .http import HttpGateway
from .server import Gateway, GatewayOptions
from .start_notes import start_notes
from .stdio import StdioPipes, claim_stdio, serve_stdio

__all__ = [
    "Gateway",
    "GatewayClient",
    "GatewayOptions",
    "HttpGateway",
    "StdioPipes",
    "claim_stdio",
    "serve_stdio",
    "start_notes",
]
