"""The JSON files that a program may hold, read into the syntax tree of .cc2."""
