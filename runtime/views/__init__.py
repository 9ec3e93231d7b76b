"""Read-only, paged views of a store, for the dashboard, its API and the command line."""
