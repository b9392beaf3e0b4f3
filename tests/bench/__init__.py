"""./run bench: hde against PostgreSQL's built-in subscriptions."""
