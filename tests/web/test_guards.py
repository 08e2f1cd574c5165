"""Who gets in, what a form must prove, and what users' text cannot do."""

import re
from html.parser import HTMLParser
from urllib.parse import quote

import httpx
import pytest
from support.server import TOKEN

from giveway.http import guesses
from giveway.operations import users
from giveway.web import rendering

MARKUP = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>"
PAGES = ["/", "/queues", "/flows", "/flows/1", "/runs", "/runs/1", "/tasks", "/tasks/1"]
PAGES += ["/schedules", "/signals", "/state", "/subscribers", "/runs/1/files/0/content"]
FOR_OPERATORS = [
    *(f"/flows/1/{verb}" for verb in ("start", "stop", "pause", "resume")),
    *(f"/schedules{verb}" for verb in ("", "/edit", "/pause", "/trigger", "/backfill", "/delete")),
    *("/signals", "/signals/1/delete", "/runs/1/signal", "/state", "/state/edit", "/state/delete"),
    *(f"/subscribers/{verb}" for verb in ("redeliver", "discard", "drop")),
    *(f"/runs/1/{verb}" for verb in ("stop", "retry", "bump")),
    *("/runs/stop", "/runs/retry"),
    *("/tasks", "/tasks/1", "/tasks/1/dispatch", "/tasks/1/relations"),
    *("/tasks/1/cancel", "/tasks/1/comments"),
    *(f"/tasks/found/{verb}" for verb in ("dispatch", "done", "cancel")),
]
FORMS = [*FOR_OPERATORS, "/queues/slots", "/flows/1/unmap", "/runs/1/answer", "/signout"]


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False, verify=False) as client:
        yield client


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_stranger_is_shown_the_sign_in_form_and_nothing_else(stranger):
    for path in [*PAGES, "/workers", "/runs/1/log.txt", "/changes"]:
        answer = stranger.get(path)
        assert (answer.status_code, 'name="token"' in answer.text) == (401, True), path
    for path in FORMS:
        assert stranger.post(path).status_code == 401, path


def test_a_link_signs_in_once_with_a_cookie_that_scripts_cannot_read(server, stranger, link):
    address = link(server)
    answer = stranger.get(address)
    assert (answer.status_code, answer.headers["location"]) == (303, "/")
    flags = set(answer.headers["set-cookie"].lower().split("; ")[1:])
    assert flags == {"httponly", "max-age=1209600", "path=/", "samesite=lax"}
    assert stranger.get("/").status_code == 200

    again = stranger.get(address)
    assert (again.status_code, "used or expired" in again.text) == (401, True)


def test_behind_tls_the_cookie_is_secure(server, stranger, link):
    answer = stranger.get(link(server), headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in answer.headers["set-cookie"].split("; ")


def test_a_session_is_no_api_token_and_ends_with_signing_out(server, stranger, link):
    stranger.get(link(server))
    ((name, secret),) = stranger.cookies.items()
    assert stranger.get("/api/runs").status_code == 401
    assert (
        stranger.get("/api/runs", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    )

    csrf = re.search(r'name="csrf" value="(\w+)"', stranger.get("/").text)[1]
    assert stranger.post("/signout", data={"csrf": csrf}).status_code == 303
    assert stranger.get("/", headers={"Cookie": f"{name}={secret}"}).status_code == 401


def test_every_form_needs_its_own_sessions_proof(visitors, admin, api):
    before = api.ok("GET", "/runs", limit=1)
    for path in FORMS:
        for proof in ({}, {"csrf": "é"}, {"csrf": visitors["operator"].csrf}):
            assert admin.post(path, data=proof).status_code == 403, path
        elsewhere = {"Sec-Fetch-Site": "same-site"}
        assert admin.post(path, data={"csrf": admin.csrf}, headers=elsewhere).status_code == 403
    assert api.ok("GET", "/runs", limit=1) == before


def test_another_site_cannot_sign_a_browser_in(server, stranger):
    assert stranger.post("/signin", data={"token": TOKEN}).status_code == 403
    assert signing_in(stranger, TOKEN).status_code == 303
    assert stranger.get("/").status_code == 200


def signing_in(stranger, token):
    csrf = re.search(r'name="csrf" value="(\w+)"', stranger.get("/signin").text)[1]
    return stranger.post("/signin", data={"token": token, "csrf": csrf})


def test_revoking_a_token_signs_out_the_browser_that_showed_it(server, stranger):
    server.user("leaver", "viewer").close()
    made = users.new_token(server.site.app.client, "leaver")
    assert signing_in(stranger, made["token"]).headers["location"] == "/"
    assert stranger.get("/tasks").status_code == 200
    users.revoke(server.site.app.client, "leaver", made["id"])
    assert stranger.get("/tasks").status_code == 401


def test_failed_sign_ins_are_limited_and_lock_nobody_out(server, stranger, link):
    tries = range(2 * guesses.LIMIT + 1)  # enough for a period to end on the way
    stranger.headers["X-Forwarded-For"] = "one client"
    assert 429 in {stranger.get(f"/signin?code={n}").status_code for n in tries}
    assert stranger.get(link(server)).status_code == 303
    stranger.headers["X-Forwarded-For"] = "another"
    assert 429 in {signing_in(stranger, str(n)).status_code for n in tries}
    assert signing_in(stranger, TOKEN).status_code == 303


def test_a_stranger_cannot_have_a_large_form_decoded(stranger):
    answer = signing_in(stranger, "%" * 20_000)
    assert (answer.status_code, "up to 16 KiB" in answer.text) == (422, True)


def test_a_start_in_the_name_of_another_shows_who_made_it(server, admin, api):
    with server.user("deputy", "operator") as deputy:
        named, own = deputy.start("nothing", queued_by_text="admin"), deputy.start("nothing")
    assert "by admin (user deputy)" in admin.words(f"/runs/{named}")
    assert "(user" not in admin.words(f"/runs/{own}")


def test_roles_decide_what_is_offered_and_what_is_allowed(visitors, api, flow_ids):
    run = api.reaches(api.start("approve", {"role": "admin"}), "needs_you")["id"]
    task = api.ok("POST", "/projects/default/tasks", {"title": "Sweep", "flow": "nothing"})["id"]
    paths = [
        "/",
        "/flows",
        f"/flows/{flow_ids['typed']}",
        f"/runs/{run}",
        "/tasks",
        f"/tasks/{task}",
    ]

    def offered(role):
        tags = (tag for path in paths for tag in Tags(visitors[role].html(path)).tags)
        return {attributes["action"] for _, attributes in tags if "action" in attributes}

    assert offered("viewer") == {"/signout"}
    assert offered("admin") - offered("operator") == {"/queues/slots", f"/runs/{run}/answer"}
    for path in FOR_OPERATORS:
        assert visitors["viewer"].submit(path).status_code == 403, path
    operator, question = visitors["operator"], api.run(run)["question"]["name"]
    for path, fields in {
        "/queues/slots": {"project": "default", "name": "main", "slots": "9"},
        f"/runs/{run}/answer": {"question": question, "value.": "true"},
        f"/flows/{flow_ids['nothing']}/start": {"dispatcher.greet": "shout", "keep_jdm": "on"},
    }.items():
        refusal = operator.submit(path, **fields)
        assert (refusal.status_code, "needs the role admin" in refusal.text) == (403, True), path


def test_markup_stays_text_in_every_field(server, admin, api, flow_ids):
    flow = flow_ids[f"flow {MARKUP}"]
    fields = {"title": MARKUP, "flow": f"flow {MARKUP}", "params": {"text": MARKUP}}
    plan = api.ok("POST", "/projects/default/tasks", {**fields, "branch": MARKUP})["id"]
    task = api.ok("POST", "/projects/default/tasks", {**fields, "parent": plan, "blocks": [plan]})[
        "id"
    ]
    with server.user(MARKUP, "operator") as marked_user:
        failed = api.reaches(marked_user.start(flow), "needs_you")["id"]
        marked_user.ok("POST", f"/runs/{failed}/answer", {"value": MARKUP})
        api.reaches(failed, "failed")
        asking = api.reaches(marked_user.ok("POST", f"/tasks/{task}/dispatch")["id"], "needs_you")
        queued = marked_user.ok("POST", f"/tasks/{plan}/dispatch")["id"]
        stopped = marked_user.start(flow)
        marked_user.ok("POST", f"/runs/{stopped}/stop")

    paths = ["/", "/flows", f"/flows/{flow}", "/runs", "/tasks", f"/tasks/{plan}", f"/tasks/{task}"]
    paths += [f"/runs/{run}" for run in (failed, asking["id"], queued, stopped)]
    asked = ("/queues?name", "/runs?flow", "/flows?q", "/flows?project", "/runs?status", "/runs?id")
    for path in [*paths, *(f"{query}={quote(MARKUP)}" for query in asked)]:
        answer = admin.get(path)
        page = Tags(answer.text)
        assert "<img src=x onerror" in page.text + str(page.tags), path
        loaded = [its.get("src", "") for tag, its in page.tags if tag in ("img", "script")]
        assert [source.partition("?")[0] for source in loaded] == [
            f"/static/{name}" for name in (*rendering.SCRIPTS, "icon.svg")
        ]
        assert not [name for _, its in page.tags for name in its if re.match("on|style", name)]
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in answer.headers["content-security-policy"]
    log = admin.get(f"/runs/{failed}/log.txt")
    assert log.headers["content-type"].startswith("text/plain")
    assert log.headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/runs/999999", 404, "There is no"),
        (f"/runs/{'9' * 5000}", 404, "There is no"),
        (f"/tasks/{'9' * 30}", 404, "There is no"),
        ("/flows/one", 404, "There is no page"),
        ("/static/..%2Fsite.py", 404, "There is no page"),
        ("/runs?cursor=-1", 422, "cursor must be"),
        ("/runs?status=asleep", 422, "status must be one of"),
        (f"/runs?parent_id={'9' * 30}", 422, "must be a whole number"),
        ("/runs?flow=%00", 422, "no NUL"),
        ("/tasks?column=todo", 404, "to_do"),
        ("/queues?name=mian", 404, "Did you mean"),
        *((f"/{page}?project=no", 404, "no project") for page in ("queues", "runs", "tasks")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_wrong_address_gets_a_page_that_says_what_is_wrong(admin, path, status, cause):
    answer = admin.get(path, headers={"Accept": "text/html"})
    assert (answer.status_code, answer.headers["content-type"]) == (
        status,
        "text/html; charset=utf-8",
    )
    assert cause in answer.text


def test_a_wrong_form_is_refused_with_its_cause(admin, api, flow_ids):
    start, before = f"/flows/{flow_ids['nothing']}/start", api.ok("GET", "/runs", limit=1)
    for path, fields, cause in [
        (f"/flows/{flow_ids['typed']}/start", {"value.count": "many"}, "day is required"),
        (start, {"priority": "high"}, "Priority must be a whole number"),
        (start, {"dispatcher.greet": "shout", "config.greet": "[" * 5000}, "must be valid JSON"),
        (start, {f"field{n}": "" for n in range(6000)}, "at most 5000 fields"),
        ("/tasks", {"title": " "}, "title must be some text"),
        ("/tasks", {"title": "a\0b"}, "no NUL"),
        ("/tasks", {"title": "Sweep", "params": "[]"}, "must be a JSON object"),
        ("/tasks", {"title": "Sweep", "parent": "-1"}, "The plan must be"),
        ("/queues/slots", {"project": "default", "name": "main", "slots": "-1"}, "slots must be"),
    ]:
        answer = admin.submit(path, **fields)
        assert (answer.status_code, cause in answer.text) == (422, True), cause
    assert admin.post("/tasks", content=b"title=%ff").status_code == 422
    assert api.ok("GET", "/runs", limit=1) == before
