"""Read-only, paged views of a store, for the dashboard and its API."""
