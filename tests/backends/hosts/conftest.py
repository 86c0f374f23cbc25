import pytest


@pytest.fixture
def connect(local):
    return local
