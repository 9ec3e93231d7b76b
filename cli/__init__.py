"""The `cc2` command. It reads options and prints results; the actions are in `runtime.operations`.

Start with `main`, whose table names each command's module in `commands`. `options` and `output` are what they share.
"""
