"""Alembic's entry point: migrate on the connection, and in the transaction, that we give it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
