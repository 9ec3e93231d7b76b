"""What rules mean: whether one floor implies another, and how two revisions differ."""
