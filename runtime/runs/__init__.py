"""Runs: each is one execution of an agent or a coalition, pinned to the generation in which it started.

Start with `lifecycle/execution.py`, which follows a run from its claim to its pause or end.

- `manager.py` starts and resumes runs, and `worker.py` resumes those that a person has answered.
- `contract.py` and `context.py` are what an engine implements and is given. No module here knows an engine.
- `dispatch/` passes an engine's calls to `runtime/calls`, and stores what they write.
- `claim.py`, `pins.py` and `leases/` are what a worker holds while it executes a run.
- `stored/` reads and writes runs, steps and threads, and encrypts those that have secrets.
"""
