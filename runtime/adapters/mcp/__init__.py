"""The client of MCP servers, whose tools it installs like any others.

`plugin.py` mounts a server: `servers.py` reads how to reach it, `connection.py` keeps it connected, and `tools.py`
makes a tool of each that it lists.
"""
