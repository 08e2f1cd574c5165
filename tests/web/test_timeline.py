"""A run's timeline and attempts say where its time went."""

import re

import pytest
from support.waiting import until


def rows(page):
    """Returns the phases of each row's bars, by the row's id."""
    found = re.findall(r'<div id="span-([\w-]+)"(.*?)</div>', page, re.DOTALL)
    return {name: re.findall(r'class="bar-(\w+)"', row) for name, row in found}


@pytest.mark.on()
def test_the_slowest_the_failed_and_the_going_are_drawn_by_attempt(admin, api, latch, tmp_path):
    gate, marker = latch(), tmp_path / "mended"
    parts = [{"latch": str(gate.path)}, {"marker": str(marker)}, *[{}] * 28]
    parent = api.start("whole", {"parts": parts})
    slow, broken, path = str(parent + 1), str(parent + 2), f"/runs/{parent}"
    until(lambda: api.run(parent)["children"] == {"running": 1, "failed": 1, "done": 28})
    assert "Of 30 children, 7 have a row: 1 failed, 1 going, the 5 slowest" in admin.words(path)
    assert {slow, broken, "other-child"} < rows(admin.html(path)).keys()
    assert "23 other child runs" in admin.words(path)

    gate.open()
    api.reaches(parent, "failed")
    marker.touch()
    api.ok("POST", f"{path}/retry")
    api.reaches(parent, "done")
    assert rows(admin.html(path)).keys() == {str(parent), broken}
    assert f"done: part #{broken}" in admin.words(path)
    first = f"{path}?attempt=1"
    assert f"done: part #{slow}" in admin.words(first)
    assert f"failed: part #{broken}" in admin.words(first)
    attempts = r"Attempt 1 failed: RunFailed.*not yet.* Attempt 2 done .*Retried by admin"
    assert re.search(attempts, admin.words(path))
    assert admin.get(f"{path}?attempt=3").status_code == 404


def test_the_step_in_flight_is_drawn_and_stopping_is_not_executing(admin, api, latch):
    cleanup = latch()
    run = api.start("tidy", {"latch": str(latch().path), "then": str(cleanup.path)})
    until(lambda: api.run(run)["step"])
    assert rows(admin.html(f"/runs/{run}"))["in-flight"] == ["executing"]
    api.ok("POST", f"/runs/{run}/stop")
    until(lambda: rows(admin.html(f"/runs/{run}")).get("in-flight") == ["stopping"])
    cleanup.open()
    api.reaches(run, "stopped")
    drawn = rows(admin.html(f"/runs/{run}"))
    assert drawn[str(run)][-2:] == ["executing", "stopping"]
    assert "in-flight" not in drawn


def test_a_long_wait_in_the_queue_does_not_crowd_out_the_work(server, admin, api):
    run = api.reaches(api.start("nothing"), "done")["id"]
    with server.site.app.client.db.writing() as sql:
        sql.run("UPDATE giveway_runs SET created_at = created_at - 28800 WHERE id = ?", (run,))
    page = admin.html(f"/runs/{run}").partition(f'id="span-{run}"')[2]
    assert float(re.search(r'"bar-executing" x="[\d.]+%" width="([\d.]+)%', page)[1]) > 5
    assert "leaves out most of the 8 h before the work began" in page
