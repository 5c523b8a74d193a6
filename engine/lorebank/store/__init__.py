"""Postgres: the tables, the scope filter, shared queries and the embedded server."""
