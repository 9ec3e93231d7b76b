"""The checker: from syntax trees to a `Program`, with errors for wrong names, options and types.

Start with `program.check_program`. It lists each file's declarations (`outline`), builds the symbol table (`names`),
and lowers each declaration (`declarations/`). `expressions` and `types` handle the conditions in them.
"""
