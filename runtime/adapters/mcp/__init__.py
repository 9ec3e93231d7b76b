"""MCP, on both sides: a client whose tools are installed like any others, and the gateway for any MCP client.

`plugin.py` mounts a server: `servers.py` reads how to reach it, `connection.py` keeps it connected, and `tools.py`
makes a tool of each that it lists. `gateway/` stands in front of servers, `config_file.py` reads them from a client's
file, and `first_program.py` writes a program for their tools.
"""
