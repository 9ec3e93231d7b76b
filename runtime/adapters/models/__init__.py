"""The built-in plugin types that give an agent a chat model and a prompt. Start with `plugins.py`."""
