import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from moorage.store.database import Database
from moorage.store.errors import StoreError
from moorage.store.migrations import REVISIONS, run_migrations
from moorage.store.tables import metadata
from moorage.store.vault import Vault


def test_the_migrations_build_the_same_tables_as_a_new_database_has():
    with create_engine("sqlite://").begin() as connection:
        run_migrations(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISIONS[-1]


def test_a_database_from_a_later_version_is_refused(tmp_path):
    Database(tmp_path / "a %b?").close()
    with closing(sqlite3.connect(tmp_path / "a %b?")) as raw, raw:
        raw.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match=r"has format 9999.*Upgrade Moorage"):
        Database(tmp_path / "a %b?")


def test_only_the_same_key_opens_what_was_sealed(tmp_path):
    sealed = Vault(tmp_path / "key").seal("sécret")
    assert Vault(tmp_path / "key").open(sealed) == "sécret"
    with pytest.raises(StoreError, match="another key"):
        Vault(tmp_path / "other").open(sealed)
