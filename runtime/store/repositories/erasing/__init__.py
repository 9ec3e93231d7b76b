"""The SQL of erasing: `candidates` finds threads, `erased_threads` marks them, and `rows` removes what they hold."""
