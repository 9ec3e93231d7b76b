"""The commands that start and answer runs: run, runs, approve, deny, settle, cancel and worker."""
