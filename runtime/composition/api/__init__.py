"""What users write: plugins, agent specs, capability keys and secrets. Start with `plugins` and `spec`."""
