"""What the forms do and say, as a browser with no script has them."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.waiting import until


def hidden_fields(page, action=""):
    """Return the hidden fields of the first form that posts to an address with that end."""
    opening = rf'action="[^"]*{action}[^"]*"' if action else 'class="body fields"'
    form = re.search(rf'<form method="post" {opening}.*?</form>', page, re.DOTALL)[0]
    found = re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', form)
    return {html.unescape(name): html.unescape(value) for name, value in found}


def said(visitor, answer):
    assert answer.status_code == 303, answer.text
    page = visitor.html(answer.headers["location"])
    return html.unescape(re.search(r'id="notices" role="status"><p>(.*?)</p>', page)[1])


def agree(visitor, asking, question):
    assert asking.status_code == 409
    assert question in html.unescape(re.sub(r"<[^>]*>", "", asking.text))
    return visitor.post(asking.url, data=hidden_fields(asking.text))


def run_of(answer):
    return int(answer.headers["location"].rpartition("/")[2])


@pytest.mark.on()
def test_the_same_form_acts_once_and_a_new_page_gives_a_new_one(admin, api, flow_ids):
    path = f"/flows/{flow_ids['nothing']}"
    first, second = (hidden_fields(admin.html(path), "/start") for _ in range(2))
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: admin.post(f"{path}/start", data=first), range(3))
    [run] = {run_of(answer) for answer in answers}
    for _ in range(2):
        assert admin.post(f"{path}/start", data=second | {"delay": "soon"}).status_code == 422
    assert run_of(admin.post(f"{path}/start", data=second)) == run + 1
    assert said(admin, admin.post(f"{path}/start", data=first)).startswith("This form had been")


def test_a_forms_question_is_asked_on_a_page(admin, api):
    run = api.reaches(api.start("endless"), "blocked")["id"]
    path = f"/runs/{run}/stop"
    asking = admin.post(path, data=hidden_fields(admin.html(f"/runs/{run}"), path))
    assert api.run(run)["status"] == "blocked"
    assert f"Run {run} is stop" in said(admin, agree(admin, asking, f"Stop run {run} (endless)?"))
    api.reaches(run, "stopped")
    assert said(admin, admin.submit(path)) == f"Nothing was stopped. Run {run} is stopped."


@pytest.mark.parametrize(
    ("flow", "fields", "label", "harm"),
    [
        ("endless", {"force_removal": "on"}, "Queue", "stops 1 going run of it."),
        ("replacing", {"value.shop": "a"}, "Start or replace", "1 going run of it with the key a"),
        ("newest", {}, "Replace queued", "replaces 1 queued run"),
    ],
)
def test_a_start_that_stops_runs_asks_first(admin, api, flow_ids, flow, fields, label, harm):
    old, path = api.start(flow), f"/flows/{flow_ids[flow]}"
    api.reaches(old, "queued" if flow == "newest" else "blocked")
    assert f">{label}</button>" in admin.html(path)
    asking = admin.submit(f"{path}/start", **fields)
    assert api.run(old)["stop_reason"] is None
    assert said(admin, agree(admin, asking, harm)).endswith(f"It replaces run {old}.")


def test_a_start_that_harms_nothing_does_not_ask_and_a_skipped_one_says_so(admin, api, flow_ids):
    api.reaches(api.start("replacing"), "blocked")
    other_key = admin.submit(f"/flows/{flow_ids['replacing']}/start", **{"value.shop": "b"})
    assert "replaces" not in said(admin, other_key)
    busy = api.reaches(api.start("skipping"), "blocked")["id"]
    skipped = said(admin, admin.submit(f"/flows/{flow_ids['skipping']}/start"))
    assert skipped == f"Nothing was started: run {busy} of skipping is still blocked."


def test_marking_a_going_task_done_asks_and_frees_its_slot(admin, api, queue):
    fields = {"title": "Wait", "flow": "endless", "queue": queue}
    path = f"/tasks/{api.ok('POST', '/projects/default/tasks', fields)['id']}"
    run = api.reaches(run_of(admin.submit(f"{path}/dispatch")), "blocked")["id"]
    assert "already has" in said(admin, admin.submit(f"{path}/dispatch"))
    agree(admin, admin.submit(path, done="true"), f"This stops its run {run}.")
    api.reaches(run, "stopped")
    agree(admin, admin.submit(path, done="false"), "Reopen task")
    assert run_of(agree(admin, admin.submit(f"{path}/dispatch"), "every step anew")) > run


def test_an_edit_saves_only_what_it_changed(admin, api):
    path = f"/tasks/{api.ok('POST', '/projects/default/tasks', {'title': 'One'})['id']}"
    stale = hidden_fields(admin.html(path), f'{path}" class="body')
    stale |= {name[4:]: text for name, text in stale.items() if name.startswith("was.")}
    api.ok("PATCH", path, {"title": "Two"})
    admin.post(path, data=stale | {"queue": "mine"})
    task = api.ok("GET", path)
    assert (task["title"], task["queue"]) == ("Two", "mine")
    conflict = admin.post(path, data=stale | {"title": "Three"})
    assert (conflict.status_code, "Three</textarea>" in conflict.text) == (409, True)


def test_values_are_read_as_typed(admin, api):
    run = api.reaches(api.start("book"), "needs_you")["id"]
    typed = {"price": "1234567890123456789.10", "seats": "002", "at": "2030-01-31T09:00"}
    typed |= {"code": "4711", "share": ".5"}
    sent = hidden_fields(admin.html(f"/runs/{run}"), "/answer")
    for wrong, cause in [
        ({"at": "tomorrow"}, "at: 'tomorrow' is no date-time"),
        ({"at": " "}, "at is required"),
        ({"price": "lots"}, "decimal"),
        ({"seats": "2.5"}, "'2.5' is not a whole number"),
        ({"seats": "3"}, "seats: we seat pairs"),
        ({}, None),
    ]:
        values = {f"value.{name}": text for name, text in (typed | wrong).items()}
        answer = admin.post(f"/runs/{run}/answer", data=sent | values)
        if cause:
            assert (answer.status_code, cause in html.unescape(answer.text)) == (422, True), cause
            assert "4711</textarea>" in answer.text
            sent = hidden_fields(answer.text)
    assert said(admin, answer) == f"Run {run} has your answer."
    assert api.reaches(run, "done")["result"] == "1234567890123456789.10 2 09:00 '4711' 0.5"


def test_a_refusal_reaches_the_api_and_the_next_form(admin, api):
    run = api.reaches(api.start("book"), "needs_you")
    value = {"price": "1.50", "seats": 3, "at": "2030-01-31T09:00", "code": None}
    body, path = {"value": value, "question": run["question"]["id"]}, f"/runs/{run['id']}"
    assert "we seat pairs" in api.refused(422, "POST", f"{path}/answer", body)
    assert "not the open one" in api.refused(409, "POST", f"{path}/answer", body)
    assert 'value="1.50"' in admin.html(path)


def test_a_choice_with_a_comment_is_a_box_and_buttons_beside_all_the_details(admin, api):
    run = api.reaches(api.start("judge", {"lines": 10_000}), "needs_you")["id"]
    page = admin.html(f"/runs/{run}")
    assert re.findall(r'<button name="value.choice" value="(\w+)"', page) == ["approve", "revise"]
    assert ('<textarea name="value.comment"' in page, "+ 9999" in page) == (True, True)
    assert admin.html(f"/runs/{run}/details.txt").count("\n") == 9999
    chosen = {"value.choice": "revise", "value.comment": "007"}
    admin.post(f"/runs/{run}/answer", data=hidden_fields(page, "/answer") | chosen)
    assert api.reaches(run, "done")["result"] == {"choice": "revise", "comment": "007"}


def test_a_new_run_takes_an_old_ones_parameters(admin, api, flow_ids):
    params = {"count": 1, "day": "2030-02-01", "code": "\n0\r\n7", "tags": ["a"], "dry": False}
    old, path = api.start("typed", params), f"/flows/{flow_ids['typed']}"
    assert f"{path}?like={old}#start" in admin.html(f"/runs/{old}")
    page = admin.html(f"{path}?like={old}")
    assert ">\n\n0\n7</textarea>" in page
    shown = {
        "count": "2",
        "day": "2030-02-01",
        "code": "\r\n0\r\n7",
        "tags": '["a"]',
        "dry": "false",
    }
    values = {f"value.{name}": text for name, text in shown.items()}
    new = run_of(admin.post(f"{path}/start", data=hidden_fields(page, "/start") | values))
    assert api.run(new)["params"] == params | {"count": 2}


def test_a_kept_mapping_is_used_as_shown_and_can_be_removed(visitors, admin, api, flow_ids):
    path, values = f"/flows/{flow_ids['greeter']}", {"config.greet": '{"word": "yo"}'}
    api.reaches(api.start("greeter", jdm={"greet": {"dispatcher": "shout"}}, keep_jdm=True), "done")
    shown = re.search(r'name="dispatcher.greet"[^>]* value="(\w*)"', admin.html(path))[1]
    for dispatcher, config, result in ((shown, values, "YO ANN"), ("", {}, "hello ann")):
        run = run_of(admin.submit(f"{path}/start", **config, **{"dispatcher.greet": dispatcher}))
        assert api.reaches(run, "done")["result"] == result
    assert visitors["operator"].submit(f"{path}/unmap").status_code == 403
    assert said(admin, admin.submit(f"{path}/unmap")).startswith("Removed")
    assert api.reaches(api.start("greeter"), "done")["result"] == "hello ann"


def test_a_bulk_change_takes_no_run_that_was_not_shown_and_counted(admin, api, queue):
    def start():
        return api.start("nothing", labels={"of": queue}, delay=3600)

    first, second, third = start(), start(), start()
    query = f"?label=of%3D{queue}"
    page = admin.html(f"/runs{query}")
    assert ("Stop 3 live runs…" in page, f">of={queue}"[:50] in page) == (True, True)
    unseen = start()
    api.ok("POST", f"/runs/{first}/stop")
    asking = admin.post(f"/runs/stop{query}", data=hidden_fields(page, "/runs/stop"))
    api.ok("POST", f"/runs/{first}/retry", {"fresh": True})
    api.ok("POST", f"/runs/{second}/stop")
    notice = said(admin, agree(admin, asking, "Stop 2 runs?"))
    assert notice == "Stopped 1 run. Left out 1 that had changed since the question."
    until(lambda: api.run(first)["status"] == "done")
    assert [api.run(run)["status"] for run in (third, unseen)] == ["stopped", "queued"]

    query += "&status=stopped"
    asking = admin.post(
        f"/runs/retry{query}", data=hidden_fields(admin.html(f"/runs{query}"), "/runs/retry")
    )
    assert said(admin, agree(admin, asking, "Retry 2 runs?")) == "Retried 2 runs."


def test_a_delayed_run_is_not_called_first_and_can_start_now(admin, api, queue):
    run = api.start("nothing", queue=queue, delay=3600)
    assert "is delayed until" in said(admin, admin.submit(f"/runs/{run}/bump"))
    admin.post(f"/runs/{run}/bump", data=hidden_fields(admin.html(f"/runs/{run}"), "/bump"))
    api.reaches(run, "done")


def test_a_full_queue_and_a_held_key_offer_their_remedies(admin, api, flow_ids, latch, queue):
    params = {"latch": str(latch().path)}
    api.ok("PUT", f"/projects/default/queues/{queue}", {"slots": 3})
    holder, *_ = [api.reaches(api.start("held", params, queue=queue), "running") for _ in range(3)]
    api.ok("PUT", f"/projects/default/queues/{queue}", {"slots": 1})
    admin.submit(f"/flows/{flow_ids['away']}/pause")
    paused, waiting = api.start("away", queue=queue), api.start("nothing", queue=queue)
    line = admin.words(f"/queues?name={queue}")
    api.ok("POST", f"/runs/{paused}/stop")
    admin.submit(f"/flows/{flow_ids['away']}/resume")
    assert re.search(r"2 over the limit.*More runs execute.*away #\d+ its flow is paused", line)
    assert f"4 slots Stop run {holder['id']}" in admin.words(f"/runs/{waiting}")

    first = api.reaches(api.start("keyed", queue=f"{queue} a"), "blocked")["id"]
    words = admin.words(f"/runs/{api.start('keyed', queue=f'{queue} b')}")
    assert (f"Stop run {first} Runs with this key" in words, "Give" in words) == (True, False)


def test_a_busy_queue_comes_before_those_that_have_just_been_used(admin, api):
    for run in [api.start("nothing", queue=f"a{number}") for number in range(13)]:
        api.reaches(run, "done")
    api.start("endless", queue="z")
    assert 'aria-label="Queue z"' in admin.html("/")
