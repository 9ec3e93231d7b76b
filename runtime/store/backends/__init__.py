"""What differs between SQLite and PostgreSQL: connections, transactions, errors and change notification.

`base.py` defines the interface. `postgres.py` needs the `postgres` extra, and is imported only for such a store.
"""
