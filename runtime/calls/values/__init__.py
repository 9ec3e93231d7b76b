"""What is done with a call's arguments and result: JSON forms, identity, size limits, secrets and a reviewer's edits.

Start with `forms.py`, which defines the raw, judged and stored forms of arguments.
"""
