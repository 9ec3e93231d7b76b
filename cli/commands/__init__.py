"""The subcommands, grouped as `cc2 --help` groups them.

To add one, write a function of its name and list it in `main.COMMANDS`. Import the runtime inside the function, so that
`cc2 --help` and `cc2 check` start quickly.
"""
