import pytest
from support.server import Server
from support.waiting import until

import giveway

pytestmark = pytest.mark.on()

FLOWS = """
import pathlib, giveway
app = giveway.App()

@app.flow
def work(): ...

@app.on("run_ended", name="erp/note", retries=0)
def note(event):
    if not pathlib.Path("mended").exists():
        raise ConnectionError("the ERP is down")
"""


def failed(app):
    return [(it["run_id"], it["due"]) for it in app.subscribers.list()[0]["failed"]]


def test_an_event_that_fails_all_its_tries_is_kept_and_delivered_again(app):
    tries, broken = [], {1, 2}

    @app.on("run_ended", name="note", retries=1, backoff=0)
    def note(event):
        tries.append(event.run_id)
        if event.run_id in broken:
            raise ConnectionError("down \0")

    work = app.flow(name="work")(lambda: None)
    work(), work(), work()
    with app.worker():
        until(lambda: 3 in tries and failed(app) == [(2, False), (1, False)])
    second = app.subscribers.list()[0]["failed"][0]
    assert second["error"].startswith("ConnectionError: down")
    with pytest.raises(giveway.NotFound, match="no failed event 1"):
        app.subscribers.redeliver("note", 1)

    tries.clear(), broken.remove(2)
    assert app.subscribers.redeliver("note") == 2
    assert failed(app) == [(2, True), (1, True)]
    with app.worker():
        until(lambda: failed(app) == [(1, False)])
        assert tries == [1, 1, 2]
        broken.clear()
        assert app.subscribers.redeliver("note", app.subscribers.list()[0]["failed"][0]["event"])
        until(lambda: failed(app) == [])
    assert tries == [1, 1, 2, 1]


def test_a_discarded_event_is_not_delivered_again(app):
    app.on("run_ended", name="note", retries=0)(lambda event: 1 / 0)
    work = app.flow(name="work")(lambda: None)
    work(), work(), work()
    with app.worker():
        until(lambda: len(failed(app)) == 3)
    newest = app.subscribers.list()[0]["failed"][0]["event"]
    assert app.subscribers.discard("note", newest) == 1
    with pytest.raises(giveway.NotFound, match=f"no failed event {newest}"):
        app.subscribers.redeliver("note", newest)
    assert failed(app) == [(2, False), (1, False)]
    assert (app.subscribers.discard("note"), failed(app)) == (2, [])


def test_only_a_subscriber_that_no_worker_declares_is_dropped(app, db):
    before = giveway.App(db)
    before.on("queued", name="note")(print)
    before.tasks.list()
    before.client.close()
    app.on("run_ended", name="note")(print)
    with pytest.raises(giveway.InvalidInput, match="one of 'note/queued', 'note/run_ended'"):
        app.subscribers.drop("note")
    with app.worker():
        assert [it["has_worker"] for it in app.subscribers.list()] == [False, True]
        app.subscribers.drop("note")
        assert [it["kinds"] for it in app.subscribers.list()] == [["run_ended"]]
        with pytest.raises(giveway.Refused, match="A live worker declares"):
            app.subscribers.drop("note")
    with pytest.raises(giveway.NotFound, match="Did you mean 'note'"):
        app.subscribers.drop("not")


def test_the_command_line_and_the_api_do_the_same(site):
    path = "/projects/default/subscribers"
    site.write("flows.py", FLOWS)
    with Server(site).api as api:

        def shown():
            return api.ok("GET", path)["items"][0]

        api.start("work"), api.start("work")
        until(lambda: shown()["failed_count"] == 2 and not shown()["unheard_count"])
        assert site.json("subscriber", "list") == api.ok("GET", path)
        assert "ConnectionError: the ERP is down" in site.cli("subscriber", "list").stdout
        (site.folder / "mended").touch()
        one = {"event": shown()["failed"][0]["event"]}
        assert api.ok("POST", f"{path}/erp/note/redeliver", one) == {"events": 1}
        until(lambda: shown()["failed_count"] == 1)
        assert site.json("subscriber", "redeliver", "erp/note") == {"events": 1}
        until(lambda: shown()["failed_count"] == 0)
        assert api.ok("POST", f"{path}/erp/note/discard") == {"events": 0}
        assert "no failed event" in api.refused(404, "POST", f"{path}/erp/note/discard", one)

        assert "A live worker declares" in api.refused(409, "DELETE", f"{path}/erp/note")
        assert (
            "A live worker declares" in site.cli("subscriber", "drop", "erp/note", expect=1).stderr
        )
        site.write("flows.py", FLOWS.partition("@app.on")[0])
        until(lambda: not shown()["has_worker"])
        assert site.json("subscriber", "drop", "erp/note") == {"dropped": "erp/note/run_ended"}
        assert api.ok("GET", path)["items"] == []
