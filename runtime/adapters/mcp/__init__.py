"""The client of MCP servers, whose tools it installs like any others. It is all in `plugin.py`."""
