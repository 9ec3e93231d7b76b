"""Scopes, generations, the gate and the store."""
