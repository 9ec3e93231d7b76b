"""The gate: given a verdict plan, a thread's state and a question, it returns a verdict. It does no I/O.

Start with `gate.Gate.judge`. `questions` and `verdicts` are its input and output, `tool_checks` and `checks` apply the
rules, `thread/` holds the state, and `evidence` records what a verdict read so that it can be replayed. What a
condition means is not here, but in `compiler.semantics`.
"""
