"""Postgres itself: migrations, connections, leases, signals and the embedded server."""
