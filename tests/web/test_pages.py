"""What the pages say and do, as a browser with no script has them."""

import html
import re

import httpx
from support.waiting import until


def link_named(page, text):
    return html.unescape(re.search(rf'href="([^"#]*)[^"]*">[← ]*{text}', page)[1])


def test_a_line_that_stands_still_says_why_and_can_be_reordered(admin, api, queue):
    holder = api.reaches(api.start("endless", queue=queue), "blocked")["id"]
    first, second = (api.start("nothing", queue=queue) for _ in range(2))
    path = f"/queues?name={queue}"
    assert f"held by run {holder} (endless), and a paused run lends" in admin.words(path)

    admin.submit(f"/runs/{second}/bump")
    assert f"1 nothing #{second}" in admin.words(path)
    assert f"2 nothing #{first}" in admin.words(path)
    admin.submit("/queues/slots", project="default", name=queue, slots="2")
    api.reaches(first, "done")
    assert "1 free slot" in admin.words(path)
    assert "Done today 2" in admin.words(path)
    admin.submit("/queues/slots", project="default", name=queue, slots="0")
    assert f"Over the limit endless #{holder}" in admin.words(path)


def test_a_long_chain_of_loans_is_one_slot_with_its_middle_left_out(admin, api, queue):
    released = api.reaches(api.start("away", queue=queue), "blocked")["id"]
    top = api.start("nested", {"depth": 14}, queue=queue)
    until(lambda: "sleeps" in api.ok("GET", f"/runs/{top}/why")["summary"])
    words = admin.words(f"/queues?name={queue}")
    assert "1 of 1 slot taken" in words
    assert re.findall(r"nested #(\d+)", words) == [str(top + n) for n in (0, 1, 2, 12, 13, 14)]
    assert "lent on through 9 more runs" in words
    assert f"Waiting without a slot 1 away #{released}" in words
    assert "5 more links" in admin.words(f"/runs/{top}")


def test_the_cause_comes_with_its_remedy(admin, api, flow_ids, queue):
    admin.submit(f"/flows/{flow_ids['nothing']}/pause")
    admin.submit("/queues/slots", project="default", name=queue, slots="0")
    run = api.start("nothing", queue=queue)
    assert "its flow is on hold. Resume nothing" in admin.words(f"/runs/{run}")
    admin.submit(f"/flows/{flow_ids['nothing']}/resume")
    assert f"has no slots. Give {queue} a slot" in admin.words(f"/runs/{run}")


def test_a_child_that_began_on_a_free_slot_still_counts_as_lent_time(admin, api, latch, queue):
    api.ok("PUT", f"/projects/default/queues/{queue}", {"slots": 3})
    sleeper, children = api.start("endless", queue=f"{queue} too"), latch()
    parent = api.start("fan_out", {"latch": str(children.path), "count": 2}, queue=queue)
    api.reaches(parent, "blocked")
    api.reaches(sleeper, "blocked")
    assert api.run(parent + 1)["lent_by"] is None
    assert re.search(r"Paused Slot lent \d", admin.words(f"/runs/{parent}"))
    assert re.search(r"Paused [\d.]+ m?s ?Slot lent ?\D", admin.words(f"/runs/{sleeper}"))


def test_every_child_is_reached_page_by_page(admin, api, latch, queue):
    parent = api.start("fan_out", {"latch": str(latch().path), "count": 60}, queue=queue)
    api.reaches(parent, "blocked")
    seen, query = [], ""
    for _ in range(3):
        page = admin.html(f"/runs/{parent}{query}")
        seen += re.findall(r'id="child-(\d+)"', page)
        query = "Earlier" in page and link_named(page, "Earlier")
    assert (seen, query) == ([str(parent + n) for n in range(60, 0, -1)], False)
    assert "59 queued" in admin.words(f"/runs/{parent}")
    listed = admin.html(f"/runs?parent_id={parent}&status=running")
    assert re.findall(r'id="run-(\d+)"', listed) == [str(parent + 1)]


def test_a_long_log_shows_its_end_and_a_long_result_its_beginning(admin, api):
    run = api.reaches(api.start("chatty", {"lines": 1100}), "done")["id"]
    page = admin.html(f"/runs/{run}")
    assert re.findall(r"line (\d+)\.", page) == [str(n) for n in range(900, 1100)]
    assert "x" * 19_000 in page
    assert "x" * 21_000 not in page
    earlier = admin.html(f"/runs/{run}{link_named(page, 'Earlier')}")
    assert re.findall(r"line (\d+)\.", earlier) == [str(n) for n in range(700, 900)]
    whole = admin.html(f"/runs/{run}/log.txt")
    assert re.findall(r"line (\d+)\.", whole) == [str(n) for n in range(1100)]


def test_a_failed_run_shows_its_error_and_is_retried(admin, api, tmp_path):
    run = api.reaches(api.start("fails_once", {"marker": str(tmp_path / "tried")}), "failed")["id"]
    assert "ValueError: not yet" in admin.words(f"/runs/{run}")
    assert admin.submit(f"/runs/{run}/retry").headers["location"] == f"/runs/{run}"
    api.reaches(run, "done")
    assert f'title="Run {run}: done"' in admin.html("/flows?q=FAILS")
    assert "Queued again by admin" in admin.words(f"/runs/{run}")


def test_a_done_run_is_run_again_from_a_step_or_from_the_top(admin, api, latch, queue):
    opened = latch()
    opened.open()
    run = api.start("held", {"latch": str(opened.path), "then": str(opened.path)}, queue=queue)
    for fields, holds in (({"from_step": "hold#2"}, 3), ({"fresh": ""}, 5)):
        api.reaches(run, "done")
        assert admin.submit(f"/runs/{run}/retry", **fields).status_code == 303
        api.reaches(run, "done")
        assert admin.html(f"/runs/{run}/log.txt").count("holding") == holds


def test_workers_are_listed_with_their_runs_and_the_flows_that_they_lack(
    server, admin, api, latch, queue
):
    executing = api.start("held", {"latch": str(latch().path)}, queue=queue)

    @server.site.app.flow
    def elsewhere(shop: str): ...

    elsewhere.start("acme")
    stored = api.ok("GET", "/projects/default/flows/elsewhere")["id"]
    assert 'name="params"' in admin.html(f"/flows/{stored}")
    started = admin.submit(f"/flows/{stored}/start", params='{"shop": "globex"}')
    assert "no live worker has its flow" in admin.words(started.headers["location"])
    until(lambda: re.search(rf"working every queue .*held #{executing}", admin.words("/workers")))
    assert "where their code is. elsewhere queued 2 in line" in admin.words("/workers")


def test_a_plan_shows_its_steps_and_is_edited(admin, api):
    plan = admin.submit("/tasks", title="Release").headers["location"]
    plan_id = plan.rpartition("/")[2]
    steps = [admin.submit("/tasks", title=title, parent=plan_id) for title in ("Tag", "Announce")]
    tag, announce = (step.headers["location"] for step in steps)
    admin.submit(f"{announce}/relations", how="follows", other=tag.rpartition("/")[2])
    assert "waits on 1" in admin.words(plan)
    admin.submit(tag, done="true")
    admin.submit(plan, title="Release 2", flow="nothing", parent="", params="")
    assert re.search(
        r"Release 2 .*1 of 2 done Tag #\d+ done .*Announce #\d+ to do", admin.words(plan)
    )
    admin.submit(
        f"{tag}/relations", how="followed_by", other=announce.rpartition("/")[2], remove=""
    )
    assert api.ok("GET", announce)["follows"] == []


def test_the_demo_is_served_and_lends(site):
    site.env |= {"TMPDIR": str(site.folder), "GIVEWAY_DEMO_PACE": "1"}
    demo = site.spawn("demo", "--serve", "--port", 0)
    link = until(lambda: re.search(r"(\S+)/signin\?code=\S+\n", demo.log.read_text()))
    with httpx.Client(trust_env=False, verify=False, follow_redirects=True, timeout=60) as browser:
        browser.get(link[0].strip())
        page = until(lambda: "lent to" in (text := browser.get(link[1]).text) and text)
    assert "Publish the new prices?" in page
    demo.terminate()
    assert demo.wait() == 0
    assert "Traceback" not in demo.log.read_text()
    assert not list(site.folder.glob("giveway-demo-*"))
