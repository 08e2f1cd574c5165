"""One intent is one action, and nothing entered is lost. PostgreSQL is reached through nginx."""

import pytest
from support.waiting import until


@pytest.mark.on()
def test_a_double_click_never_answers_the_next_question(tab, api):
    run = api.reaches(api.start("interview"), "needs_you")["id"]
    tab.visit(f"/runs/{run}")
    for number, (gap, latency) in enumerate([(60, 0), (400, 50)], 1):
        tab.set(latency=latency)
        tab.click(".question [value=true]", again_after=gap)
        tab.shows(".asked", f"Question {number + 1}?")
        assert tab.posts == number


def test_a_double_click_starts_once_and_hits_no_row_that_slides_up(tab, api, flow_ids, queue):
    row = f"#flow-{flow_ids['endless']}"
    tab.visit("/flows?q=endless")
    tab.click(f"{row} [action$=start] button", again_after=300)
    tab.click(f"{row} [action$=pause] button", again_after=300)
    tab.shows(row, "Resume")
    flow = api.ok("GET", "/projects/default/flows/endless")
    api.ok("POST", "/projects/default/flows/endless/resume")
    assert (tab.posts, flow["going_count"] + flow["queued_count"], flow["paused"]) == (2, 1, True)

    older, newer = (api.start("endless", queue=queue, delay=3600) for _ in range(2))
    api.ok("POST", "/runs/stop", {"queue": queue})
    tab.visit(f"/runs?queue={queue}&status=stopped")
    tab.click(f"#run-{newer} button", again_after=400)
    tab.shows("#bulk", "Retry 1 stopped run")
    assert (tab.posts, api.run(older)["status"]) == (1, "stopped")


@pytest.mark.on()
def test_two_tabs_edit_one_task(tab, new_tab, api):
    task = api.ok("POST", "/projects/default/tasks", {"title": "Paint"})["id"]
    other = new_tab()
    for each, words in ((tab, " the door"), (other, " the wall")):
        each.visit(f"/tasks/{task}")
        each.click("#edit summary")
        each.type("#edit [name=title]", words)
    tab.type("#edit [name=queue]", "painters")
    tab.click("#edit button", again_after=200)
    other.shows("h1", "Paint the door")
    assert other.get("#edit [name=title]", "value") == "Paint the wall"

    other.click("#edit button", again_after=200)
    other.shows("#edit .field .problem", "title is now “Paint the door”")
    assert api.ok("GET", f"/tasks/{task}")["title"] == "Paint the door"
    other.click("#edit button")
    tab.shows("h1", "Paint the wall")
    assert (tab.posts, api.ok("GET", f"/tasks/{task}")["queue"]) == (1, "painters")


@pytest.mark.on()
def test_a_stale_page_does_not_approve_what_a_retry_asks_anew(tab, api, tmp_path):
    (amount := tmp_path / "amount").write_text("10")
    run = api.reaches(api.start("pay", {"file": str(amount)}), "needs_you")["id"]
    tab.visit(f"/runs/{run}")
    tab.set(isCutOff=True)
    yes = tab.point(".question [value=true]")
    api.ok("POST", f"/runs/{run}/stop")
    api.reaches(run, "stopped")
    amount.write_text("9000")
    api.ok("POST", f"/runs/{run}/retry", {"fresh": True})
    api.reaches(run, "needs_you")
    assert tab.get(".asked") == "Pay 10?"
    tab.press_pointer(*yes, None)
    tab.shows(".problem", "nothing was answered. It now asks: Pay 9000?")
    assert api.run(run)["status"] == "needs_you"


@pytest.mark.on()
def test_a_refused_answer_stays_beside_its_field_while_updates_arrive(tab, api):
    run = api.reaches(api.start("book"), "needs_you")["id"]
    tab.visit(f"/runs/{run}", latency=50)
    tab.type("[name='value.price']", "19.90")
    tab.type("[name='value.seats']", "003")
    tab.type("[name='value.at']", "2030-01-31T09:00\n")
    tab.shows(".field:has([name='value.seats']) .problem", "we seat pairs")
    assert (tab.get("#notices"), tab.get("[name='value.seats']", "value")) == ("", "003")
    tab.type("[name='value.seats']", "0\n")
    assert api.reaches(run, "done")["result"] == "19.90 30 09:00 None"


def test_what_is_typed_during_a_slow_submit_stays(tab, api):
    plan = api.ok("POST", "/projects/default/tasks", {"title": "Move"})["id"]
    tab.visit(f"/tasks/{plan}", latency=300)
    tab.type("#relate [name=other]", "12")
    tab.type("#add-step [name=title]", "Pack\n")
    tab.press_keys(" more")
    tab.shows("#steps ol", "Pack #")
    assert until(lambda: tab.get("#add-step [name=title]", "value")) == "Pack more"
    assert (tab.posts, tab.get("#relate [name=other]", "value")) == (1, "12")


def test_an_ignored_click_is_explained_and_a_query_is_not_offered(tab, api):
    api.ok("POST", "/projects/default/tasks", {"title": "Crate 4711"})
    tab.visit("/tasks?search=Crate+4711")
    point = tab.point("#bulk [action*=done] button")
    hold = "document.getElementById('bulk').animate({pointerEvents: ['none', 'none']}, 1e6)"
    tab.run(f"() => {{ window.held = {hold}; }}")
    tab.press_pointer(*point, None)
    tab.shows("#notices", "That click did nothing")
    assert tab.posts == 0

    tab.run("() => { window.held.cancel(); }")
    tab.click("#bulk [action*=done] button")
    tab.click("#confirm-yes")
    tab.shows("#notices", "Marked 1 task done.")
    assert tab.get("#notices") == "Marked 1 task done."
