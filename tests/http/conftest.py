from pathlib import Path

import pytest
from support.server import serving

FLOWS = Path(__file__).with_name("served_flows.py").read_text()


@pytest.fixture(scope="session")
def server(tmp_path_factory, new_db, kind):
    folder = tmp_path_factory.mktemp("server")
    with serving(folder, new_db(kind), FLOWS, HOOK_SECRET="sesame") as server:
        yield server


@pytest.fixture
def api(server):
    """The first admin's client."""
    return server.api


@pytest.fixture(scope="session")
def users(server):
    """A client for each role."""
    clients = {role: server.user(f"the {role}", role) for role in ("viewer", "operator", "admin")}
    yield clients
    for client in clients.values():
        client.close()


@pytest.fixture
def queue(request):
    """The name of a queue that is this test's alone."""
    return request.node.originalname


@pytest.fixture
def stored(server):
    """Answers all that a refused request must leave as it was."""

    def read():
        tables = ("projects", "queues", "tasks", "relations")
        with server.site.app.client.reading() as sql:
            runs = sql.rows("SELECT count(*) FROM giveway_runs")
            return [runs, *(set(sql.rows(f"SELECT * FROM giveway_{name}")) for name in tables)]

    return read
