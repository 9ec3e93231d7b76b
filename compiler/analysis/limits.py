"""The limits on the analyses. Past any of them the answer is "cannot be decided"."""

MAX_SOLVER_STEPS = 5_000_000
# The step limit is what makes answers repeatable. This only stops a solver that fails to count.
MAX_MILLISECONDS = 10_000
MAX_ALPHABET_SIZE = 1024
MAX_MONITOR_STEPS = 200_000
MAX_FACTS_TO_ENUMERATE = 10
MAX_LIST_INSTANCES = 1500
MAX_WITNESS_SIZE = 1_100_000
MAX_EXAMPLES_TRIED = 200
# For `expect :never`.
MAX_PREDICATES = 200
MAX_INDUCTION_QUERIES = 5_000
# A run longer than the first is sought only until the search has spent `MAX_REFUTING_STEPS` in all.
SHORT_REFUTING_CALLS = 12
MAX_REFUTING_CALLS = 64
# A query about several steps holds the rules of every tool, once for each.
MAX_REFUTING_STEPS = 30_000_000
# One is enough to refuse a program, and each may take the solver a while.
MAX_REFUSALS = 10


class Undecided(Exception):
    """An analysis found neither a proof nor a counterexample. The message says why."""
