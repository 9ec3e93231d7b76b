"""Everything that outlives a process, in memory, a SQLite file or PostgreSQL."""
