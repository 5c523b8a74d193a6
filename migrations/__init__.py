"""Alembic revisions, installed as `lorebank_migrations`."""
