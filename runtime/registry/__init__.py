"""What is published: generations, revisions, floors, proofs and revocations.

Start with `registry`, which runs and pages read through. `bindings` says how a generation is stored,
`history` reads the past, and `changes` makes the next generation.
"""
