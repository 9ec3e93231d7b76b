"""A thread as the gate sees it: the stored `events`, and the `state` that they add up to. Start with `state`."""
