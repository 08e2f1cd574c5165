"""The board and a task's page."""

import html
import re

import pytest
from playwright.sync_api import expect
from support.server import Server

from giveway.operations.views import columns

MARKUP = "\"'></textarea><img src=x onerror=alert(1)><script>alert(1)</script>"
SCRIPT = {"Accept": "application/json"}
TWO_PROJECTS = """
import giveway

app, shop = giveway.App(), giveway.App(project="shop")

@app.flow
def sweep(): ...

@shop.flow
def sell(count: int): ...
"""


@pytest.fixture
def add(api, queue):
    """Adds a task that has the test's name as its label and its queue."""

    def add(title, **fields):
        fields = {"title": title, "labels": {queue: ""}, "queue": queue} | fields
        return api.ok("POST", "/projects/default/tasks", fields)["id"]

    return add


def ids(page, prefix="task"):
    return [int(it) for it in re.findall(rf'<li id="{prefix}-(\d+)"', page)]


def counts(page):
    found = re.findall(r'id="column-(\w+)".*?class="count">([^<]*)', page, re.DOTALL)
    return {name: count for name, count in found if count != "0"}


def href(page, text):
    return html.unescape(re.search(rf'href="([^"#]*)[^"]*">{text}<', page)[1])


def send(visitor, path, **fields):
    return visitor.post(path, data={"csrf": visitor.csrf, **fields}, headers=SCRIPT).json()


def agree(visitor, path, **fields):
    """Return the question, and what was said after the answer."""
    asked = send(visitor, path, **fields)
    return asked["detail"], send(visitor, path, **fields, **asked["amended"])["said"]


@pytest.mark.on()
def test_a_column_is_paged_both_ways_and_shows_the_latest(api, admin, add, queue):
    made = [add(f"Task {n}") for n in range(54)]
    for task in (made[5], made[0]):
        admin.submit(f"/tasks/{task}", done="true")
    board = admin.html(f"/tasks?label={queue}")
    assert counts(board) == {"to_do": "52", "done": "2"}
    assert ids(board) == [*made[:-21:-1], made[0], made[5]]

    first = admin.html("/tasks" + href(board, "All 52 →"))
    second = admin.html("/tasks" + href(first, "Next →"))
    assert counts(first) == counts(second) == {"to_do": "52"}
    assert ids(second) == [made[2], made[1]] and "51 to 52 of 52" in second
    assert ids(admin.html("/tasks" + href(second, "← Previous"))) == ids(first)
    assert ids(admin.html(f"/tasks?label={queue}&column=to_do&cursor=900")) == ids(second)


@pytest.mark.on()
def test_the_board_finds_tasks(server, api, admin, add, queue, monkeypatch):
    labels = {queue: "", "shop": "Zürich"}
    plain = add("Plain", labels={queue: "", f'x"{queue}2': "", "shop": "Zürich 2"})
    keyed = add("Keyed", key="K-77", labels=labels, priority=3)
    told = add("Told", description="The Straße is closed.", blocked_by=[plain])
    said = add("Said", params={"quote": 'say "hi"', "rate": 1e-7})
    api.ok("POST", f"/tasks/{said}/comments", {"text": "50% of it"})
    admin.submit(f"/tasks/{said}", done="true")
    for query, expected in {
        "search=PLAIN": [plain],
        "search=k-77": [keyed],
        "key=K-77": [keyed],
        "search=strasse": [told],
        "search=0%25": [said],
        "search=y %22hi": [said],
        "search=1e-07": [said],
        "search=shop=zür": [keyed, plain],
        "label=shop=Zürich": [keyed],
        "label=shop": [keyed, plain],
        f"label={queue}2": [],
        "column=ready": [keyed, plain],
    }.items():
        assert ids(admin.html(f"/tasks?label={queue}&{query}")) == expected, query
    assert f"priority 3 key K-77 shop=Zürich {queue}" in admin.words("/tasks?key=K-77")
    refused = admin.get("/tasks?label==x&search=kept")
    assert refused.status_code == 422 and 'value="kept"' in refused.text

    admin.submit(f"/tasks/{plain}", done="true")
    for name in ("_SEARCHED", "_LEAST_ENDED"):
        monkeypatch.setattr(columns, name, 1)
    for only, expected in ((None, (0, 1)), ("done", (1, None))):
        filters = {"label": queue, "search": "said"}
        done = server.site.app.client.read(columns.columns, None, filters, only, None, 9)["done"]
        assert (done["count"], done["searched"]) == expected


@pytest.mark.on()
def test_a_plans_steps_are_listed_in_running_order(api, admin, add):
    plan, outside = add("Plan"), add("Outside")
    a, b, c, d, done, dropped = (add(name, parent=plan) for name in "abcdef")
    inner = add("Inner", parent=b)
    for task, needed in ((a, outside), (outside, b), (inner, d)):
        admin.submit(f"/tasks/{task}/relations", how="follows", other=needed)
    admin.submit(f"/tasks/{done}", done="true")
    api.ok("POST", f"/tasks/{dropped}/cancel")
    assert ids(admin.html(f"/tasks/{plan}"), "step") == [done, c, d, b, a, dropped]
    assert "1 of 5 done" in admin.words(f"/tasks/{plan}")


def test_bulk_actions_change_only_what_was_counted(api, admin, visitors, add, queue):
    plan, quick = add("Plan", flow="endless"), add("Quick", flow="endless")
    step, manual = add("Step", flow="endless", parent=plan), add("By hand")
    other = add("Other", flow="endless", labels={})
    late = add("Not on the page", flow="endless")
    path, among = f"/tasks/found/%s?label={queue}", {"among": f"1-{other}"}
    assert visitors["viewer"].submit(path % "cancel", **among).status_code == 403

    asked = send(admin, path % "dispatch", **among)
    assert asked["detail"].startswith("Dispatch 2 tasks? This leaves out 2 with")
    once = api.ok("POST", f"/tasks/{quick}/dispatch")["id"]
    api.ok("POST", f"/runs/{once}/stop")
    api.reaches(once, "stopped")
    said = send(admin, path % "dispatch", **asked["amended"])["said"]
    assert said == "Dispatched 1 task. Left out 1 that had changed since the question."
    going = api.reaches(api.ok("GET", f"/tasks/{plan}")["flow_run"]["id"], "blocked")
    assert "For 1 of them, that repeats" in agree(admin, path % "dispatch", **among)[0]
    queued = api.ok("GET", f"/tasks/{quick}")["flow_run"]

    question, said = agree(admin, path % "done" + "&search=hand", **among)
    assert question.startswith("Mark 1 task done?") and said == "Marked 1 task done."
    question, said = agree(admin, path % "cancel", **among)
    assert question.startswith("Cancel 3 tasks? This stops 2 live runs.")
    api.reaches(going["id"], "stopped")
    assert (said, api.run(queued["id"])["began_at"]) == ("Cancelled 3 tasks.", None)
    assert set(ids(admin.html(f"/tasks?label={queue}&column=cancelled"))) == {plan, quick, step}
    assert ids(admin.html(f"/tasks?label={queue}&column=to_do")) == [late]
    assert api.ok("GET", f"/tasks/{manual}")["done"]
    assert api.ok("GET", f"/tasks/{other}")["ready"]


def test_cancelling_and_reopening_say_what_follows(api, admin, add, queue):
    plan = add("Plan")
    task = add("Dropped", flow="endless", parent=plan)
    add("Its step", parent=task, labels={})
    waiter, path = add("Next", blocked_by=[task]), f"/tasks/{task}"
    run = api.reaches(api.ok("POST", f"{path}/dispatch")["id"], "blocked")["id"]

    question, _ = agree(admin, f"{path}/cancel")
    for part in (f"stops its run {run}", "1 step open", f"task {plan}, skips", "1 task will go on"):
        assert part in question
    api.reaches(run, "stopped")
    assert f"Dropped #{task} cancelled Reopen" in admin.words(path)
    assert f"Dropped #{task} cancelled" in admin.words(f"/tasks/{waiter}")
    assert counts(admin.html(f"/tasks?label={queue}")) == {"to_do": "2", "done": "1"}

    question, _ = agree(admin, path, done="false")
    assert "1 task will still wait" in question and f"repeats what run {run}" in question
    assert counts(admin.html(f"/tasks?label={queue}")) == {"to_do": "3"}


def test_a_task_that_its_run_left_open_needs_a_person(api, admin, add, queue):
    task = add("Half", flow="nothing")
    add("Its step", parent=task, labels={})
    api.reaches(api.ok("POST", f"/tasks/{task}/dispatch")["id"], "done")
    assert counts(admin.html(f"/tasks?label={queue}")) == {"needs_you": "1"}
    assert f"Half #{task} left open Dispatch again" in admin.words(f"/tasks/{task}")


def test_comments_are_added_once_and_paged(api, admin, add):
    path = f"/tasks/{add('Talk')}"
    for text in ["x" * 6000 + "end", *map(str, range(20)), "19"]:
        admin.submit(f"{path}/comments", comment=text, once="1")
    assert "must be some text" in send(admin, f"{path}/comments", comment=" ")["detail"]
    latest = admin.html(path)
    assert ids(latest, "comment") == list(range(2, 22))
    earlier = admin.html(path + href(latest, "← Earlier"))
    assert ids(earlier, "comment") == [1] and "xend" not in earlier
    assert "xend" in admin.html(path + href(earlier, "All 6,003 characters"))
    assert ids(admin.html(path + href(earlier, "Later →")), "comment")[-1] == 21


def test_an_edit_of_labels_keeps_the_others_exactly(api, admin, add):
    task = add("Tagged", labels={"note": "two\nlines "})
    path = f"/tasks/{task}"
    admin.submit(path, **{"was.labels": "note=two lines", "labels": "note=two lines\n\n a = b \nc"})
    assert api.ok("GET", path)["labels"] == {"note": "two\nlines ", "a": "b", "c": ""}
    assert send(admin, path, labels="a=1\na=2")["field"] == "labels"


def test_markup_stays_text_and_a_description_is_not_overwritten(tab, api, add):
    task = add("Marked", description=f"\n{MARKUP}", labels={"a": MARKUP}, key=MARKUP)
    path = f"/tasks/{task}"
    tab.visit(path)
    tab.type("#add-comment textarea", MARKUP)
    tab.click("#add-comment button", again_after=150)
    tab.shows("#comment-1", MARKUP)
    for part in ("#description .prose", "#facts .chip", "#facts"):
        assert MARKUP in tab.get(part)

    tab.click("#edit-description summary")
    tab.type("#description textarea", "!")
    api.ok("PATCH", path, {"description": f"Theirs {MARKUP}"})
    tab.shows("#description .prose", "Theirs")
    tab.click("#description button")
    tab.shows("#description .problem", f"description is now “Theirs {MARKUP}”")
    tab.click("#description button")
    tab.shows("#description .prose", f"{MARKUP}!")
    stored = api.ok("GET", path)
    assert (stored["description"], stored["comment_count"]) == (f"\n{MARKUP}!", 1)
    assert tab.get("main img, main script", "tagName") is None

    tab.visit("/tasks?label=a&search=onerror")
    tab.shows(f"#task-{task} .tags", f"a={MARKUP[:30]}")
    assert tab.get("main img, main script", "tagName") is None


def test_the_flows_follow_the_project_and_a_step_takes_parameters(site, blank_page, link):
    site.write("flows.py", TWO_PROJECTS)
    server, page = Server(site), blank_page
    with server.api as api:
        page.goto(link(server))
        page.goto(f"{server.url}/tasks")
        page.get_by_text("New task").click()
        form = page.locator("#new-task")
        form.get_by_label("Title").fill("Plan")
        form.get_by_label("Flow").select_option("sweep")
        form.locator("[name=project]").select_option("shop")
        expect(form.locator("[name=flow] option")).to_have_text([re.compile("default"), "sell"])
        form.get_by_label("Title").press("Enter")
        page.get_by_role("link", name="Plan #1").click()

        page.locator("#add-step").get_by_label("title").fill("Step")
        page.locator("#add-step").get_by_label("flow").select_option("sell")
        page.locator("#add-step").get_by_label("parameters").fill('{"count": 3}')
        page.keyboard.press("Enter")
        expect(page.locator("#step-2")).to_be_visible()
        step = api.ok("GET", "/tasks/2")
        assert (step["project"], step["parent"], step["params"]) == ("shop", 1, {"count": 3})
