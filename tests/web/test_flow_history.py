"""A flow's page sums up its latest runs, its errors and its ticks."""

import html
import re
import time

import pytest


def listed(visitor, address):
    return [int(it) for it in re.findall(r'id="run-(\d+)"', visitor.html(html.unescape(address)))]


@pytest.mark.on()
def test_errors_are_grouped_and_lead_to_their_runs(admin, api, flow_ids):
    messages = ["order 17 of 'acme' is empty", "", "the ERP is down", "order 9 of 'b c' is empty"]
    ids = [api.start("raises", {"message": message}) for message in messages]
    api.reaches(ids[-1], "failed")
    path = f"/flows/{flow_ids['raises']}"
    assert re.search(r"Of its 4 ended runs.* Outcomes ?1 done ?3 failed", admin.words(path))
    page = admin.html(path)
    kinds = re.findall(r'href="([^"]*errors\?kind=\w+)">([^<]*)', page)
    assert [(text, listed(admin, address)) for address, text in kinds] == [
        ("ValueError: order … of … is empty", [ids[3], ids[0]]),
        ("ValueError: the ERP is down", [ids[2]]),
    ]
    columns = set(re.findall(r'href="(/runs\?[^"]*until=[^"]*)"', page))
    assert sorted(run for address in columns for run in listed(admin, address)) == ids
    assert "None of these runs has failed with that error" in admin.words(f"{path}/errors?kind=x")


@pytest.mark.on()
def test_late_and_missed_ticks_are_told_from_backfilled_ones(server, admin, api, flow_ids):
    path, now = "/projects/default/schedules/hourly", time.time()
    minute = (time.gmtime(now).tm_min + 30) % 60  # No tick comes during the test.
    api.ok("PUT", path, {"flow": "nothing", "cron": f"{minute} * * * *"})
    old = api.ok("POST", f"{path}/backfill", {"start": "5h", "end": "3h"})["queued"]
    [last] = api.ok("POST", f"{path}/backfill", {"start": "1h", "end": "0s"})["queued"]
    api.reaches(last, "done")
    flow = f"/flows/{flow_ids['nothing']}"
    assert "Of the latest 3 ticks: none late or missed" in admin.words(flow)

    # These become live ticks from before an outage, one of them on time.
    with server.site.app.client.db.writing() as sql:
        for run, delay in zip(old, (1, 600), strict=True):
            [(at,)] = sql.rows("SELECT at FROM giveway_ticks WHERE run_id = ?", (run,))
            change = "queued_by_text = 'schedule * * * * *', began_at = ?"
            sql.run(f"UPDATE giveway_runs SET {change} WHERE id = ?", (at + delay, run))
    assert f"run {old[1]}: done, 10 min late" in admin.words("/schedule?name=hourly")

    def has_missed_two_until(*requests):
        with server.site.app.client.db.writing() as sql:
            sql.run("UPDATE giveway_schedules SET ticking_since = ?", (now - 86_400,))
        assert "Of the latest 5 ticks: 1 late, 2 missed." in admin.words(flow)
        for request in requests:
            api.ok(*request)
        assert "Of the latest 3 ticks: 1 late." in admin.words(flow)

    for paused in (path, "/projects/default/flows/nothing"):
        has_missed_two_until(("POST", f"{paused}/pause"), ("POST", f"{paused}/resume"))
    edit = {"flow": "nothing", "cron": f"{minute},{(minute + 1) % 60} * * * *"}
    has_missed_two_until(("PUT", path, edit))
    api.ok("DELETE", path)
