"""Schedules are made, changed and backfilled on their pages."""

import html
import re

import pytest

NAME = "../a b?&<i>"
NAMES = {"project": "default", "name": NAME}
PAGE = "/schedule?name=..%2Fa+b%3F%26%3Ci%3E&project=default"


@pytest.fixture
def schedules(server, api):
    """A schedule that is left is deleted after the test."""
    yield server.site.app.schedules
    for schedule in server.site.app.schedules.list():
        server.site.app.schedules.delete(schedule["name"])


def hidden(page, prefix):
    found = re.findall(rf'type="hidden" name="({prefix}[^"]*)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


def test_a_schedule_is_created_paused_triggered_and_deleted(admin, api, flow_ids, schedules):
    assert 'name="value.message"' in admin.html(f"/schedules/new?flow={flow_ids['raises']}")
    form = {"flow": flow_ids["chatty"], "name": NAME, "cron": "@yearly", "value.lines": "2"}
    for wrong, cause in (({"cron": "often"}, "five fields"), ({"value.lines": "x"}, "lines")):
        refusal = admin.submit("/schedules", **form | wrong)
        assert (refusal.status_code, cause in refusal.text) == (422, True)
    assert admin.submit("/schedules", **form, tz="Asia/Tokyo").headers["location"] == PAGE
    assert re.search(r"next tick is at \d+-01-01 00:00 \(Asia/Tokyo\)", admin.words(PAGE))
    assert "already" in admin.submit("/schedules", **form | {"cron": "@daily"}).text
    assert schedules.get(NAME)["cron"] == "0 0 1 1 *"

    admin.submit("/schedules/pause", **NAMES)
    assert re.search(r"starts chatty .* paused Run now Resume", admin.words("/schedules?q=A+B"))
    run = admin.submit("/schedules/trigger", **NAMES).headers["location"]
    assert api.ok("GET", run)["params"] == {"lines": 2}
    admin.submit("/schedules/resume", **NAMES)
    assert not schedules.get(NAME)["paused"]
    admin.submit("/schedules/delete", **NAMES)
    assert admin.get(PAGE).status_code == 404


def test_an_edit_saves_only_its_changes_and_refuses_a_conflict(admin, schedules):
    schedules.set(NAME, "chatty", "@yearly", params={"lines": 1}, expect_every="400d")
    was = hidden(admin.html(PAGE), "was.")
    form = NAMES | was | {name.removeprefix("was."): text for name, text in was.items()}
    assert admin.submit("/schedules/edit", **form | {"params": '{"lines": 3}'}).status_code == 303
    assert admin.submit("/schedules/edit", **form | {"cron": "0 0 2 1 *"}).status_code == 303
    assert admin.submit("/schedules/edit", **form | {"cron": "0 0 3 1 *"}).status_code == 409
    saved = [schedules.get(NAME)[field] for field in ("cron", "params", "expect_every")]
    assert saved == ["0 0 2 1 *", {"lines": 3}, 400 * 86_400]


def test_a_backfill_says_how_many_first(admin, api, schedules):
    schedules.set(NAME, "nothing", "@yearly")
    form = NAMES | {"start": "2001-01-01\t", "end": "2004-01-01"}
    before = api.ok("GET", "/runs", limit=1)
    asked = admin.submit("/schedules/backfill", **form).text
    assert "Queue 3 runs of nothing, for ticks from 2001-01-01 00:00 to 2003-01-01 00:00" in asked
    assert api.ok("GET", "/runs", limit=1) == before

    schedules.backfill(NAME, "2002-01-01", "2002-01-02")
    asked = admin.submit("/schedules/backfill", **form, **hidden(asked, "confirmed")).text
    assert re.search("Queue 2 runs .* It leaves out 1 tick with a run", asked)
    admin.submit("/schedules/backfill", **form, **hidden(asked, "confirmed"))
    assert "Queued 2 runs of nothing" in admin.words(PAGE)
    assert "Every tick in that period has a run" in admin.submit("/schedules/backfill", **form).text
