"""The Harness, which is the Python API of one worker. It connects the other packages. Start with `harness`."""
