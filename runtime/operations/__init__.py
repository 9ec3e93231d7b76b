"""Every action of an operator, once. Python, the command line and the web only read input and present results.

- `publishing`: the one preview and the one commit loop. Start here.
- `lifecycle`: retire and roll back. `revoking`: revoke and lift.
- `answers`: approve, deny and settle a call. `run_control`: cancel and wake a run, and report a move to it.

An action's preview stands beside it, and shares its checks.
"""
