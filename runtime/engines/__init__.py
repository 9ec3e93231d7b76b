"""The engines that run behaviors and coalitions straight from their plans, with no framework.

Start with `plan_runtime.py`, the loop that both share. `behaviors.py` and `coalitions.py` say what the next step is,
`step_caller.py` makes its call, and `progress.py` stores how far a run has come.
"""
