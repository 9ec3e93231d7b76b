"""Read-only, paged views of a store, for the dashboard, its API and the command line.

`published` shows what the registry holds, and `activity` what runs did. Their field names are the API's JSON keys.
"""
