"""What the engines of behaviors and coalitions use of LangGraph, where it is installed. Start with `caller.py`."""
