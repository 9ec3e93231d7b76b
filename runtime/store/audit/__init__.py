"""The audit log: certificates, the hash chain that links them, and its verification. Start with `certificates.py`."""
