import pytest


@pytest.fixture(scope="session")
def lasting_postgres_url(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def postgres_url(postgres, lasting_postgres_url):
    """It has no rows. A new database and its tables would cost more than most tests here."""
    yield lasting_postgres_url
    postgres.delete_rows(lasting_postgres_url)
