"""The LangGraph adapter: the only part of cc2 that imports LangGraph or LangChain."""
