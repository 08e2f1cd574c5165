"""The pages in a real browser."""

import re
from datetime import datetime
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from playwright.sync_api import expect
from support.server import TOKEN, Server
from support.waiting import until


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_running_flow_is_queued_and_stopped_with_no_reload(page, api, flow_ids):
    page.visit("/flows")
    row = page.locator(f"#flow-{flow_ids['endless']}")
    status = row.locator(".badge")
    expect(status).to_have_text("idle")

    button(row, "Start").click()
    expect(status).to_have_text("running")
    button(row, "Queue").click()
    expect(status).to_have_text("queued and running")
    api.start("endless")  # from elsewhere, so only the stream can tell the page
    stop = button(row, "Stop with 2 queued")

    stop.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("stops 1 going run and takes 2 queued runs out of the queue")
    button(dialog, "Cancel").click()
    assert api.ok("GET", "/projects/default/flows/endless")["status"] == "running_and_queued"
    stop.click()
    button(dialog, "Stop with 2 queued").click()
    expect(status).to_have_text("idle")
    expect(page.locator("#notices")).to_contain_text("Stopped endless")

    runs = api.ok("GET", "/runs", flow="endless", limit=3)["items"]
    assert [(run["status"], run["queued_by_text"]) for run in runs] == [("stopped", "admin")] * 3
    assert page.loads == 0


def test_a_wait_is_seen_to_lend_its_slot_and_to_keep_a_stranger_out(page, api, latch, queue):
    roof = latch()
    page.visit("/queues?name=main")
    task = {"title": "Move in", "flow": "holder", "params": {"latch": str(roof.path)}}
    task_id = api.ok("POST", "/projects/default/tasks", task)["id"]
    holder = api.ok("POST", f"/tasks/{task_id}/dispatch")["id"]
    stranger = api.start("nothing", queue="main")

    slot = page.locator(".slot")
    expect(slot).to_contain_text(
        re.compile(rf"holder #{holder}\s+blocked.*lent to\s+held #\d+\s+running", re.DOTALL)
    )
    expect(page.locator(f".line #run-{stranger} .place")).to_have_text("1")

    page.visit(f"/runs/{holder}")
    blocker = api.run(holder)["blockers"][0]
    expect(page.locator("#wait")).to_contain_text(
        re.compile(r"Mend the roof.*running.*on this run’s slot", re.DOTALL)  # noqa: RUF001
    )
    cause = page.locator("#why li").last.get_by_role("link")
    expect(cause).to_have_attribute("href", f"/runs/{blocker['flow_run']['id']}")
    expect(page.locator(f"#span-{holder} .bar-lent")).to_be_visible()

    roof.open()
    expect(page.locator("#status")).to_have_text("done")
    expect(page.locator("#wait .badge")).to_have_text("done")
    assert page.loads == 0


def test_questions_are_answered_on_the_home_page_by_keyboard(page, api):
    page.visit("/")
    run = api.start("approve")
    need = page.locator(f"#need-{run}")
    expect(need).to_contain_text("Ship it?")
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    button(need, "Yes").press("Enter")
    expect(need).to_contain_text("Tell the press?")
    page.keyboard.press("Enter")  # The focus is near the question, and on none of its buttons.
    page.keyboard.press("Tab")
    expect(need.locator(":focus")).to_have_count(1)
    button(need, "No").press("Enter")
    expect(page.locator("#needs-you")).to_have_count(0)
    assert api.reaches(run, "done")["result"] == [True, False]


def test_a_live_update_leaves_a_form_as_it_is_being_filled_in(page, api):
    earlier = api.reaches(api.start("approve"), "needs_you")["id"]
    run = api.reaches(api.start("refund"), "needs_you")["id"]
    page.visit("/")
    need = page.locator(f"#need-{run}")
    need.get_by_label("amount").fill("12.5")
    need.get_by_label("reason").select_option("broken")
    need.get_by_label("note").press_sequentially("dropped it")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")

    api.ok("POST", f"/runs/{earlier}/stop")
    expect(page.locator(f"#need-{earlier}")).to_have_count(0)
    page.keyboard.type("on ")  # the focus and the caret are where they were
    button(need, "Answer").click()

    result = api.reaches(run, "done")["result"]
    assert result == {"amount": 12.5, "reason": "broken", "note": "dropped on it"}


def test_typed_text_outlasts_its_question(page, api):
    run = api.reaches(api.start("refund"), "needs_you")["id"]
    page.visit(f"/runs/{run}")
    page.get_by_label("note").fill("a long story")
    api.ok("POST", f"/runs/{run}/answer", {"value": {"amount": 1, "reason": "late"}})
    expect(page.locator("#status")).to_have_text("done")
    expect(page.locator(".outdated").get_by_label("note")).to_have_value("a long story")
    button(page, "Dismiss").click()
    expect(page.get_by_label("note")).to_have_count(0)


def test_the_start_form_follows_the_types_and_keeps_what_was_refused(page, api, flow_ids):
    page.visit(f"/flows/{flow_ids['typed']}")
    form = page.locator("#start-form")
    form.get_by_label("count").fill("41")
    form.get_by_label("day").fill("2030-02-01")
    form.get_by_label("code").fill("007")
    form.get_by_label("tags").fill("[1]")
    form.get_by_label("dry").select_option("No")
    form.get_by_text("Mapping: another").click()
    form.get_by_label("Dispatcher of greet").fill("shout")
    form.get_by_label("Config of greet").fill('{"word": "yo"}')
    button(form, "Start").click()
    expect(form.get_by_role("alert")).to_contain_text("tags.0")

    form.get_by_label("tags").fill('["a"]')
    button(form, "Start").click()
    expect(page.locator("#result")).to_contain_text("YO 42 01.02. '007' ['A'] S FALSE")


def test_the_log_and_the_progress_grow_while_the_run_executes(page, api, latch, queue):
    first, second = latch(), latch()
    run = api.start("held", {"latch": str(first.path), "then": str(second.path)}, queue=queue)
    page.visit(f"/runs/{run}")
    expect(page.locator("#step-in-flight")).to_contain_text("1 of 4")
    first.open()  # no event comes of this
    expect(page.locator("#log span")).to_have_text(["holding", "let go", "holding"])

    queued = datetime.fromisoformat(api.run(run)["created_at"]).astimezone(ZoneInfo("Asia/Tokyo"))
    expect(page.locator("#events time").first).to_have_text(f"{queued:%H:%M:%S}")


def test_log_lines_stay_while_the_reader_is_further_up(page, api, latch):
    run = api.start("talkative", {"latch": str((held := latch()).path)})
    page.visit(f"/runs/{run}")
    expect(page.locator("#log")).to_contain_text("holding")
    page.locator("#log").evaluate("log => log.scrollTo(0, 100)")
    held.open()
    expect(page.locator("#log")).to_contain_text("line 299.")
    expect(page.locator("#log")).to_contain_text("line 5.")
    assert page.locator("#log").evaluate("log => log.scrollTop") == 100


def test_a_row_that_another_person_moves_takes_no_click_meant_for_its_neighbour(tab, api, queue):
    older, newer = (api.start("nothing", queue=queue, delay=3600) for _ in range(2))
    tab.visit(f"/runs?queue={queue}&status=queued")
    aimed_at = tab.point(f"#run-{newer} button")
    api.ok("POST", f"/runs/{newer}/stop")
    until(lambda: tab.get(f"#run-{newer}") is None)
    tab.press_pointer(*aimed_at, None)
    assert tab.posts == 0

    tab.click("#bulk [action*=stop] button", again_after=100)
    tab.shows("#confirm", "Stop 1 run?")
    tab.click("#confirm-yes", again_after=100)
    api.reaches(older, "stopped")
    assert tab.posts == 2


def test_a_form_whose_answer_was_lost_is_sent_again_and_acts_once(page, api):
    page.visit("/tasks")
    page.get_by_text("New task").click()
    page.get_by_label("Title").fill("Only once")
    page.get_by_label("Flow").select_option("nothing")
    # An update brings a flow that comes before the chosen one, and the next answer is lost.
    page.evaluate("""() => {
      const copy = new DOMParser().parseFromString(html.outerHTML, "text/html");
      copy.querySelector("[name=flow] option").after(new Option("added", "added"));
      show(copy);
      const send = fetch;
      window.fetch = async (address, options) => {
        const response = await send(address, options);
        if (options.method !== "POST") return response;
        window.fetch = send;
        throw new TypeError("lost");
      };
    }""")
    page.get_by_label("Title").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    button(page, "Add to the board").click()
    expect(page.get_by_label("Title")).to_have_value("")
    made = api.ok("GET", "/projects/default/tasks", limit=1000)["items"]
    assert [task["flow"] for task in made if task["title"] == "Only once"] == ["nothing"]


def test_back_shows_the_applied_filter_and_signing_out_clears_other_tabs(page, window, server):
    page.visit("/runs")
    page.get_by_role("combobox", name="Flow").select_option("nothing")
    page.wait_for_url("**flow=nothing*")
    page.go_back()
    expect(page.get_by_role("combobox", name="Flow")).to_have_value("")
    page.get_by_placeholder("Search").fill("half a thought")
    with window.new_page() as other:
        other.goto(f"{server.url}/tasks")
        button(other, "Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


def test_tasks_are_related_and_dispatched(page, api):
    walls = api.ok("POST", "/projects/default/tasks", {"title": "Build the walls"})["id"]
    task = api.ok(
        "POST", "/projects/default/tasks", {"title": "Paint the walls", "flow": "nothing"}
    )
    page.visit(f"/tasks/{task['id']}")
    page.get_by_label("The other task").fill(f"#{walls}")
    page.keyboard.press("Enter")
    expect(page.locator(".picture .title")).to_have_text(["Build the walls", "Paint the walls"])
    page.get_by_label("This task").select_option("blocks")
    page.get_by_label("The other task").fill(str(walls))
    button(page, "Relate").click()
    expect(page.get_by_role("alert")).to_contain_text("loop")

    button(page, "Dispatch").click()
    expect(page.locator("#why")).to_contain_text("(Build the walls) is not done")
    button(page.locator("#why"), "Mark done").click()
    expect(page.locator("#status")).to_have_text("done")


def test_no_page_is_wider_than_a_phone_or_a_small_window(page, server, api, flow_ids, latch):
    long = "unbroken" * 20
    task = api.ok("POST", "/projects/default/tasks", {"title": long})["id"]
    api.ok("POST", "/projects/default/tasks", {"title": long, "blocks": [task], "parent": task})
    params = {"latch": str(latch().path), "count": 2}
    run = api.reaches(api.start("fan_out", params, queue=long, queued_by_text=long), "blocked")[
        "id"
    ]
    api.reaches(api.start("pick"), "needs_you")
    api.start("newest")
    paths = ["/", "/flows", f"/flows/{flow_ids['fan_out']}", "/runs", f"/runs/{run}", "/tasks"]
    for path in [*paths, f"/tasks/{task}", "/workers"]:
        page.goto(server.url + path)
        for width in (360, 890, 1130):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path


def test_a_page_under_a_prefix_signs_in_and_reconnects_after_a_restart(
    blank_page, site, flows_file
):
    page, options = blank_page, ("--root-path", "/ops/giveway", "--grace", 0)
    site.write("flows.py", flows_file)
    server = Server(site, *options)
    requested = []
    page.on("request", lambda sent: requested.append(urlsplit(sent.url).path))
    page.goto(f"{server.url}/runs")
    page.get_by_label("Token").fill("a wrong one")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown, revoked or expired")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No runs yet")
    expect(page.locator("#connection")).to_have_text("Live")
    page.get_by_placeholder("Go to run").fill("12")

    server.process.terminate()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    until(lambda: server.process.poll() is not None, "the server to end")
    server.api.close()
    server = Server(site, *options, "--port", urlsplit(server.url).port)
    expect(page.locator("#connection")).to_have_text("Live")
    with server.api as api:
        run = api.start("nothing")
    expect(page.locator(f"#run-{run} .badge")).to_have_text("done")
    expect(page.get_by_placeholder("Go to run")).to_have_value("12")

    for path in ("", "/flows", f"/runs/{run}", "/tasks"):
        page.goto(server.url + path)
        requested += page.evaluate(
            "[...document.links].map(a => a.pathname)"
            ".concat([...document.forms].map(form => new URL(form.action).pathname))"
        )
    assert [path for path in requested if not path.startswith("/ops/giveway")] == []
    assert {cookie["path"] for cookie in page.context.cookies()} == {"/ops/giveway"}
    button(page, "Sign out").click()
    expect(page).to_have_url(f"{server.url}/signin")
