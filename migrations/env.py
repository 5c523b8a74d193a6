"""Alembic's entry point. `lorebank.store.migrate` hands it an open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="lorebank_version"
)
context.run_migrations()
