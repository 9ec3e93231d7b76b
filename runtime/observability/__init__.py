"""Telemetry events and spans, and the masking of secrets in them and in errors. Start with `telemetry`."""
