"""What is published: generations, revisions, floors and revocations."""
