"""Bad requests get a 4xx that names the cause, and store nothing."""

import json

import pytest
from support.server import cause

HUGE = 10**30
ECHO = "/projects/default/flows/echo/start"
TASKS = "/projects/default/tasks"


@pytest.mark.parametrize(
    ("status", "method", "path", "body", "named"),
    [
        (404, "GET", "/nowhere", None, "/api/nowhere"),
        (405, "PUT", "/relations", None, "takes POST, DELETE, not PUT"),
        (404, "GET", "/runs/999999", None, "run 999999"),
        (422, "GET", "/runs/first", None, "run_id"),
        *[
            (404, "GET", f"/runs/{HUGE}{part}", None, f"run {HUGE}")
            for part in ("", "/events", "/steps", "/logs", "/why")
        ],
        *[
            (404, "POST", f"/runs/{number}/{verb}", None, f"run {number}")
            for verb in ("stop", "retry", "bump")
            for number in (HUGE, -1)
        ],
        (404, "POST", f"/runs/{HUGE}/answer", {"value": 1}, f"run {HUGE}"),
        (404, "POST", f"/tasks/{HUGE}/dispatch", None, f"task {HUGE}"),
        (404, "PATCH", "/tasks/999999", {"done": True}, "task 999999"),
        (422, "GET", f"/runs?parent_id={HUGE}", None, "parent_id"),
        (422, "GET", "/runs?status=asleep", None, "status"),
        (422, "GET", "/runs?cursor=x", None, "cursor"),
        (422, "GET", "/runs?limit=1001", None, "limit"),
        (422, "GET", "/runs?flow=a%00b", None, "NUL"),
        (404, "GET", "/projects/defualt/flows", None, "Did you mean 'default'"),
        (404, "GET", "/projects/a%00b/tasks", None, "project"),
        (404, "POST", "/projects/default/flows/ecko/start", None, "Did you mean 'echo'"),
        (409, "POST", "/projects", {"name": "default"}, "already"),
        (422, "POST", "/projects", {"name": "new", "slots": -1}, "slots"),
        (404, "PATCH", "/projects/new", {"slots": 1}, "'new'"),
        (422, "PATCH", "/projects/other", {"name": "new"}, "renamed"),
        (422, "PUT", "/projects/default/queues/new", {"slots": HUGE}, "slots"),
        (422, "PUT", "/projects/default/queues/new", {"slots": True}, "slots"),
        (422, "PUT", "/projects/default/queues/a%00b", {"slots": 1}, "queue"),
        (422, "POST", ECHO, {"params": {"day": "soon"}}, "day"),
        (422, "POST", ECHO, {"params": {"txet": ""}}, "Did you mean 'text'"),
        (422, "POST", ECHO, {"parms": {}}, "Did you mean 'params'"),
        (422, "POST", ECHO, {"force_removal": "false"}, "force_removal"),
        (422, "POST", ECHO, {"priority": HUGE}, "priority"),
        (422, "POST", ECHO, {"queued_by_text": "a\0b"}, "NUL"),
        (422, "POST", ECHO, {"jdm": {"load": {"dispatcher": "os.system"}}}, "os.system"),
        (422, "POST", ECHO, [], "JSON object"),
        (400, "POST", ECHO, {"params": {"text": "\ud800"}}, "JSON"),
        (400, "POST", ECHO, {"delay": float("nan")}, "JSON"),
        (400, "POST", ECHO, b'{"params": ', "line 1"),
        (400, "POST", ECHO, b'{"queue": "\xff"}', "JSON"),
        pytest.param(400, "POST", ECHO, b"[" * 100_000, "recursion", id="nested"),
        (422, "POST", TASKS, {}, "title"),
        (422, "POST", TASKS, {"title": "a\0b"}, "NUL"),
        (400, "POST", TASKS, {"title": "a\udc80"}, "JSON"),
        (404, "POST", TASKS, {"title": "t", "flow": "ecko"}, "ecko"),
        (422, "POST", TASKS, {"title": "t", "flow": "echo", "params": {"text": 1}}, "text"),
        (404, "POST", TASKS, {"title": "t", "parent": 999999}, "task 999999"),
        (422, "POST", TASKS, {"title": "t", "blocks": [-1]}, "blocks"),
        (422, "POST", "/relations", {"task": 1, "kind": "blocks", "other": 1}, "itself"),
        (422, "POST", "/relations", {"task": 1, "kind": "likes", "other": 2}, "kind"),
        (422, "POST", "/relations", {"task": HUGE, "kind": "blocks", "other": 2}, "task"),
        (404, "DELETE", "/relations", {"task": 99998, "kind": "blocks", "other": 99999}, "99998"),
        (409, "GET", f"/events?after={HUGE}", None, "latest event"),
    ],
)
def test_a_bad_request_names_its_cause(api, stored, status, method, path, body, named):
    before = stored()
    content = body if body is None or isinstance(body, bytes) else json.dumps(body)
    assert named in cause(api.request(method, f"/api{path}", content=content), status)
    assert stored() == before


@pytest.mark.parametrize("path", [f"/api{ECHO}", "/hooks/default/hooked"])
@pytest.mark.parametrize("pack", [bytes, lambda body: iter([body])], ids=["declared", "chunked"])
def test_a_body_past_the_limit_is_refused(api, path, pack):
    assert "16 MiB" in cause(api.post(path, content=pack(b" " * (16 * 2**20 + 1))), 413)


def test_a_long_list_is_refused_at_its_first_bad_item(api):
    detail = api.refused(422, "POST", TASKS, {"title": "t", "blocks": [0] * 1000})
    assert detail == "blocks.0: Input should be greater than 0."


def test_a_loop_through_mixed_edges_is_spelled_out(api, stored):
    def task(title, **fields):
        return api.ok("POST", TASKS, {"title": title, **fields})["id"]

    plan = task("the plan")
    step = task("its step", parent=plan)
    review = task("the review", follows=[plan])
    release = task("the release", blocked_by=[review])
    before = stored()
    short = api.refused(409, "POST", "/relations", {"task": plan, "kind": "blocks", "other": step})
    assert "the plan" in short and "its step" in short
    for loop in (
        api.refused(409, "POST", "/relations", {"task": step, "kind": "follows", "other": release}),
        api.refused(409, "PATCH", f"/tasks/{release}", {"parent": step}),
        api.refused(409, "POST", TASKS, {"title": "t", "blocks": [step], "follows": [release]}),
    ):
        assert all(title in loop for title in ("the plan", "its step", "the review", "the release"))
    assert stored() == before


def test_an_answer_must_fit_the_question_that_is_open(api, queue):
    run_id = api.start("asks", queue=queue)
    path = f"/runs/{run_id}/answer"
    first = api.reaches(run_id, "needs_you")["question"]
    assert "integer" in api.refused(422, "POST", path, {"value": "many"})
    assert "value" in api.refused(422, "POST", path, {})
    assert api.run(run_id)["question"] == first
    api.ok("POST", path, {"value": 1, "question": first["name"]})
    api.reaches(run_id, "needs_you")
    assert "And then?" in api.refused(409, "POST", path, {"value": 5, "question": first["name"]})
    api.ok("POST", path, {"value": 2})
    assert api.reaches(run_id, "done")["result"] == [1, 2]
    assert "no open question" in api.refused(409, "POST", path, {"value": 3})
