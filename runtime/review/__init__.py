"""What a new revision would change, and whether the stored verdicts still follow from their plans."""
