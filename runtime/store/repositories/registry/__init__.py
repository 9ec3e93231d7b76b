"""The repositories of what is published: generations, bindings, proofs, floors and revocations."""
