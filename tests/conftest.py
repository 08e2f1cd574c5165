import itertools
import os

import pytest
from support.site import Site
from support.waiting import Latch

import giveway


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIVEWAY_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def db(tmp_path):
    """Where a new, empty database goes."""
    return str(tmp_path / "giveway.db")


@pytest.fixture
def app(db):
    app = giveway.App(db)
    yield app
    app.client.close()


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
