import asyncio
from contextlib import closing
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select

from moorage.model.account import User
from moorage.model.change import Change
from moorage.store.engines import postgres_url as parse_url
from moorage.store.engines import transaction_at
from moorage.store.errors import AnotherLeads, DatabaseFailed, LeadLost, StoreError
from moorage.store.migrations import REVISIONS, run_migrations
from moorage.store.store import Store, database_at
from moorage.store.tables import metadata, users
from moorage.store.vault import Vault


async def add_user(store, name):
    user = User(name, name, name, False, *[datetime(2030, 1, 1, tzinfo=UTC)] * 2)
    await store.database.commit([Change(None, user)])


async def user_names(store):
    return await store.database.read(lambda rows: sorted(rows.scalars(select(users.c.name))))


def test_the_migrations_build_the_same_tables_as_a_new_database_has(tmp_path, database_url):
    with transaction_at(database_at(tmp_path, database_url)) as connection:
        run_migrations(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISIONS[-1]


def test_a_database_from_a_later_version_is_refused_untouched(tmp_path, database_url):
    folder = tmp_path / "a %b?"
    Store(folder, database_url).close()

    def contents():
        with transaction_at(database_at(folder, database_url)) as connection:
            rows = connection.exec_driver_sql("SELECT * FROM installation, alembic_version").all()
        return rows, {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}

    with transaction_at(database_at(folder, database_url)) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    before = contents()
    with pytest.raises(StoreError, match=r"has format 9999.*Upgrade Moorage"):
        Store(folder, database_url)
    assert contents() == before


def test_only_the_same_key_opens_what_was_sealed(tmp_path):
    sealed = Vault(tmp_path / "key").seal("sécret")
    assert Vault(tmp_path / "key").open(sealed) == "sécret"
    with pytest.raises(StoreError, match="another key"):
        Vault(tmp_path / "other").open(sealed)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+asyncpg"])
def test_a_url_may_name_any_driver(scheme):
    url = parse_url(f"{scheme}://me:p%40ss@db:5433/moorage?sslmode=require")
    wanted = "postgresql+psycopg://me:p%40ss@db:5433/moorage?sslmode=require"
    assert url.render_as_string(hide_password=False) == wanted


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@db/a",
        "hunter2",
        "postgres://me:hunter2@db:x",
        "postgres://me:@hunter2@db",
    ],
)
def test_a_wrong_url_is_refused_without_quoting_it(url):
    with pytest.raises(StoreError, match="postgresql://user") as refusal:
        parse_url(url)
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_parameter_of_the_url_is_named(tmp_path):
    with pytest.raises(StoreError, match=r"URL has a mistake.*port"):
        Store(tmp_path, f"postgresql:///a?host={tmp_path}&port=x")


def test_a_damaged_key_is_named(tmp_path):
    (tmp_path / "key").write_text("short")
    with pytest.raises(StoreError, match="key is damaged"):
        Vault(tmp_path / "key")


def test_a_folder_that_others_can_read_shows_them_nothing(tmp_path):
    with closing(Store(tmp_path)):
        assert [each.name for each in tmp_path.iterdir() if each.stat().st_mode & 0o077] == []


async def test_a_database_that_falls_silent_fails_the_call(tmp_path, postgres_url):
    with closing(Store(tmp_path, f"{postgres_url}&connect_timeout=2")) as store:
        with pytest.raises(DatabaseFailed, match="no answer in 4s"):
            await store.database.read(lambda rows: rows.exec_driver_sql("SELECT pg_sleep(600)"))
        assert await user_names(store) == []


async def test_a_database_and_a_data_folder_serve_only_each_other(tmp_path, postgres_url):
    with closing(Store(tmp_path / "ours", postgres_url)) as store:
        await add_user(store, "ada")
        with pytest.raises(StoreError, match="All of its servers must share one"):
            Store(tmp_path / "unshared", postgres_url)
    with pytest.raises(StoreError, match="Set MOORAGE_DATABASE_URL as it was"):
        Store(tmp_path / "ours")


def test_a_first_start_that_died_before_marking_its_folder_is_completed(tmp_path, database_url):
    with closing(Store(tmp_path, database_url)) as first:
        (tmp_path / "installation").unlink()
    with closing(Store(tmp_path, database_url)) as second:
        assert second.installation_id == first.installation_id


async def test_a_replaced_server_commits_nothing_and_learns_of_it(tmp_path, postgres, postgres_url):
    with closing(Store(tmp_path, postgres_url)) as old:
        with pytest.raises(AnotherLeads):
            Store(tmp_path, postgres_url)
        postgres.cut_active_server(postgres_url)
        with closing(Store(tmp_path, postgres_url)) as new:
            assert new.database.epoch > old.database.epoch
            with pytest.raises(AnotherLeads):
                await add_user(old, "while the new one has the lock")
        for call in (add_user(old, "after"), old.database.confirm_lead(), old.database.keep_lead()):
            with pytest.raises(LeadLost):
                await call
        assert await user_names(old) == []


async def test_a_lone_server_keeps_its_lead_through_an_outage(tmp_path, postgres, postgres_url):
    with closing(Store(tmp_path, postgres_url)) as store:
        keeping = asyncio.create_task(store.database.keep_lead())
        await add_user(store, "before")
        with postgres.outage():
            with pytest.raises(DatabaseFailed):
                await add_user(store, "during")
            while not store.database.fault:
                await asyncio.sleep(0.02)
        await add_user(store, "after")
        while store.database.fault:
            await asyncio.sleep(0.02)
        assert (keeping.done(), await user_names(store)) == (False, ["after", "before"])
        keeping.cancel()
        await asyncio.wait([keeping])


async def test_a_commit_whose_reply_was_lost_ends_the_lead(tmp_path, postgres, postgres_url):
    with closing(Store(tmp_path, postgres_url)) as store:
        postgres.ask("UPDATE installation SET commits = commits + 1", url=postgres_url)
        with pytest.raises(LeadLost):
            await add_user(store, "ada")


async def test_a_nul_in_text_fails_no_commit(tmp_path, postgres_url):
    with closing(Store(tmp_path, postgres_url)) as store:
        await add_user(store, "a\0b")
        assert await user_names(store) == ["a\ufffdb"]
