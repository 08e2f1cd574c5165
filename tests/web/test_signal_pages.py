"""Signals, state and failed deliveries on their pages."""

import re
from datetime import UTC, datetime

import pytest
from support.waiting import until

import giveway

PROJECT = {"project": "default"}


@pytest.mark.on()
def test_waiters_and_refused_signals_are_listed_and_the_run_offers_its_signal(admin, api):
    name = 'refund/"7"'
    first, second, other = (
        api.reaches(api.start("listen", {"name": its}), "blocked") for its in (name, name, "refund")
    )
    waiting = re.findall(r'id="wait-(\d+)', admin.html("/signals?name=refund"))
    assert waiting == [str(other["id"])]
    admin.submit("/signals", **PROJECT, name=name, value="much")
    page = admin.html("/signals")
    assert "The waiting run has refused signal" in page
    [refused] = re.findall(r'id="refused-(\d+)"', page)
    admin.submit(f"/signals/{refused}/delete", **PROJECT)

    def send(run, amount):
        assert 'name="value.amount"' in admin.html(f"/runs/{second['id']}")
        values = {"value.amount": amount, "value.reason": "late"}
        wait = run["waits"][0]["name"]
        return admin.submit(f"/runs/{run['id']}/signal", wait=wait, signal=name, **values)

    assert send(first, "much").status_code == 422
    assert f"{first['id']}</a> has waited longer" in send(second, "1").text
    assert send(first, "2.5").headers["location"] == f"/runs/{first['id']}"
    assert api.reaches(first["id"], "done")["result"]["amount"] == 2.5
    assert "no longer waits" in send(first, "3").text
    assert api.ok("GET", "/projects/default/signals")["items"] == []


def test_a_value_keeps_its_type_and_a_change_meanwhile_is_not_overwritten(server, admin):
    state, names = server.site.app.state, PROJECT | {"name": "cursor/<a>"}
    admin.submit("/state", **names, type="datetime", value="2030-01-31T03:00:00Z")
    assert "already" in admin.submit("/state", **names, value="1").text
    assert "2030-01-31T03:00:00Z datetime" in admin.words("/state?prefix=cursor/")
    form = names | {"was.value": "2030-01-31T03:00:00Z", "was.type": "datetime", "type": "datetime"}
    assert admin.submit("/state/edit", **form, value="soon").status_code == 422
    admin.submit("/state/edit", **form, value="2030-01-01T00:00:00Z")
    assert admin.submit("/state/edit", **form, value="2029-01-01T00:00:00Z").status_code == 409
    assert state.get(names["name"]) == datetime(2030, 1, 1, tzinfo=UTC)
    state.set(names["name"], (1, 2))
    assert "only Python code can change it" in admin.words("/state/value?name=cursor/<a>")
    admin.submit("/state/delete", **names)
    assert state.get(names["name"], None) is None


def test_failed_deliveries_are_retried_discarded_and_dropped(server, visitors, admin, api):
    app, names = giveway.App(server.site.db), PROJECT | {"name": "note/task_created"}
    app.on("task_created", name="note", retries=0)(lambda event: 1 / 0)
    with app.worker():
        for _ in range(5):
            app.tasks.create("Sweep").done()
        until(lambda: app.subscribers.list()[0]["failed_count"] == 5)
    assert re.search("5 failed.*ZeroDivisionError.*All 5 failed", admin.words("/subscribers"))
    events = re.findall(r'id="failed-(\d+)', admin.html("/subscribers?name=note/task_created"))
    admin.submit("/subscribers/redeliver", **names, event=events[0])
    admin.submit("/subscribers/discard", **names, event=events[1])
    assert [it["due"] for it in app.subscribers.list()[0]["failed"]] == [True, False, False, False]
    assert "Discard 4 failed events of note?" in admin.submit("/subscribers/discard", **names).text
    app.client.close()
    assert visitors["operator"].submit("/subscribers/drop", **names).status_code == 403
    admin.submit("/subscribers/drop", **names)
    assert "No subscribers" in admin.words("/subscribers")


def test_a_runner_is_listed_with_its_run(admin, api, latch, queue):
    run = api.start("held", {"latch": str(latch().path)}, queue=queue)
    until(lambda: re.search(rf"\d+ runner \d+ MB run {run}\b", admin.words("/workers")))
