import itertools

import pytest

from spinwatch_queries.connect import open_embedded
from spinwatch_queries.migrate import migrate
from spinwatch_queries.store import Store

_databases = (f"test_{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    with open_embedded(tmp_path_factory.mktemp("engine")) as store:
        yield store


@pytest.fixture
def store(engine):
    """An empty, migrated store on the real engine."""
    database = next(_databases)
    engine.command(f"CREATE DATABASE {database}")

    def connect():
        client = engine.connect()
        client.database = database
        return client

    store = Store(connect)
    migrate(store)
    yield store
    store.close()
    engine.command(f"DROP DATABASE {database} SYNC")
