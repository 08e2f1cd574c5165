"""A run that owes a cleanup, on a version that no worker has."""

from contextlib import closing

import pytest
from support.owing import owing_run
from support.server import Server


@pytest.fixture
def owing(site, sign_in):
    owing_run(site.app)
    site.write("flows.py", "import giveway\napp = giveway.App()\napp.flow('other')(lambda: None)")
    server = Server(site)
    with server.api, closing(sign_in(server, "admin")) as admin:
        yield server.api, admin


def test_the_page_moves_a_run_and_stops_it_without_cleanup(owing):
    api, admin = owing
    assert "Move to the latest version" in admin.words("/runs/1")
    assert "without cleanup" not in admin.words("/runs/1")
    admin.submit("/runs/1/retry", latest="")
    assert api.run(1)["version"] == "2"

    admin.submit("/runs/1/stop")
    assert "Stop now, without cleanup" in admin.words("/runs/1")
    admin.submit("/runs/1/stop", force="")
    assert "Cleanup skipped: the stop was forced by admin" in admin.words("/runs/1")
    assert api.run(1)["status"] == "stopped"


def test_the_api_forces_both_stops_and_retries_on_the_latest_version(owing):
    api, _ = owing
    assert api.ok("POST", "/runs/1/stop")["status"] == "stopping"
    assert "force" in api.refused(422, "POST", "/runs/1/stop", {"force": "yes"})
    assert api.ok("POST", "/projects/default/flows/locks/stop")["status"] == "running"
    assert api.ok("POST", "/projects/default/flows/locks/stop", {"force": True})["status"] == "idle"
    assert api.ok("POST", "/runs/1/retry", {"latest": True})["version"] == "2"
    assert api.ok("POST", "/runs/1/stop", {"force": True})["status"] == "stopped"
