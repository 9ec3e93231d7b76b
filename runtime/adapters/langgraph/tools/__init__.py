"""The way of a tool call from a graph to the gate and back.

A graph holds the proxies of `gated_tools.py`. Each call of one is a `ToolInvocation`, in `invocation.py`.
"""
