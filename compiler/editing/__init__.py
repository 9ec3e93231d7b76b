"""Editor features for the language server and the playground: `formatting`, `hover` and `completion`."""
