"""Everything that imports another agent framework, one package for each.

`langgraph` runs graphs and LangChain tools, `mcp` installs the tools of MCP servers, and `models` provides chat models.
"""
