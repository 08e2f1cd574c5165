import itertools
import os

import pytest
from support import postgres
from support.backlogs import tiny_sections
from support.site import Site
from support.waiting import Latch

import giveway

KINDS = ("sqlite", "postgres")


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIVEWAY_")]:
        monkeypatch.delenv(name)


def pytest_addoption(parser):
    parser.addoption(
        "--database", choices=KINDS, default="sqlite", help="for tests that name no database"
    )
    parser.addoption("--firefox", metavar="PROGRAM", help="for the main tests of the pages")


def pytest_configure(config):
    config.addinivalue_line("markers", "on(*kinds): the databases to run on; with none, both")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("on")
    if marker is not None and "kind" in metafunc.fixturenames:
        metafunc.parametrize("kind", marker.args or KINDS, indirect=True, scope="session")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Keep each folder together, which pytest has split by database, so that it is set up once."""
    items.sort(key=lambda item: item.path)


@pytest.fixture(scope="session")
def kind(request):
    return getattr(request, "param", request.config.getoption("--database"))


@pytest.fixture(scope="session")
def cluster():
    with postgres.cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def new_db(request, tmp_path_factory):
    """Makes new, empty databases of a kind, and answers where they are."""

    def make(kind):
        if kind == "sqlite":
            return str(tmp_path_factory.mktemp("db") / "giveway.db")
        cluster = request.getfixturevalue("cluster")
        return postgres.new_schema(cluster)

    return make


@pytest.fixture
def db(kind, new_db, tmp_path):
    """Where a new, empty database is, or goes."""
    return str(tmp_path / "giveway.db") if kind == "sqlite" else new_db(kind)


@pytest.fixture
def app(db):
    app = giveway.App(db)
    yield app
    app.client.close()


@pytest.fixture
def unloading():
    """In this process, every queued run that can be is left in the store."""
    with tiny_sections():
        yield


@pytest.fixture
def site(tmp_path, db):
    folder = tmp_path / "site"
    folder.mkdir()
    site = Site(folder, db)
    yield site
    site.close()


@pytest.fixture
def latch(tmp_path):
    """Makes latches."""
    numbers = itertools.count()
    return lambda: Latch(tmp_path / f"latch-{next(numbers)}")
