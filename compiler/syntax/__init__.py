"""The parser: from text to a syntax tree that knows no keywords. Start with `parser.parse` and `tree`."""
