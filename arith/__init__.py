"""The verdict arithmetic: pure functions over frozen values. Import the rung you need."""
