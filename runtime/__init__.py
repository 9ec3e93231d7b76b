"""Everything that happens after compiling: the gate, the store, publishing, composition, calls and runs."""
