"""A graph as an agent's runtime: how it is defined, compiled, cached and run. Start with `graph_runtime.py`."""
