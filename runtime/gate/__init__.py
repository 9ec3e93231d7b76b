"""The gate: judges each effect from a verdict plan and a thread's history. It does no I/O."""
