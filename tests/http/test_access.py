import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.server import TOKEN, Api, cause

from giveway.http import guesses
from giveway.operations import users as accounts

ROLES = ["viewer", "operator", "admin"]
OPEN = {"check_health", "deliver_webhook"}
FOR_ADMINS = {"create_project", "change_project", "set_slots", "forget_mapping", "drop_subscriber"}


@pytest.fixture(scope="module")
def calls(server):
    """Every call that the server documents, aimed at nothing that exists."""
    paths = server.api.ok("GET", "/openapi.json")["paths"]
    found = [
        (call["operationId"], method, re.sub(r"\{\w+\}", "999999", path), call.get("security"))
        for path, methods in paths.items()
        for method, call in methods.items()
    ]
    assert {call[0] for call in found} > OPEN | FOR_ADMINS
    return [call for call in found if call[0] not in OPEN]


def send(client, method, path):
    return client.request(method, path, headers={"Last-Event-ID": "none"})  # no stream opens


@pytest.mark.parametrize("token", [None, "wrong"])
def test_only_the_health_check_works_without_a_token(server, calls, token):
    with Api(server.url, token) as nobody:
        assert nobody.get("/healthz").json() == {"status": "ok"}
        documents = [("", "GET", path, None) for path in ("/openapi.json", "/api/openapi.json")]
        for _, method, path, _ in calls + documents:
            answer = nobody.request(method, path, content=b"{ not even JSON")
            assert "token" in cause(answer, 401).lower()
            assert answer.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("role", ROLES)
def test_each_role_may_make_its_calls_and_no_others(users, calls, role):
    for name, method, path, security in calls:
        needed = "viewer" if method == "get" or name == "answer_run" else "operator"
        needed = "admin" if name in FOR_ADMINS else needed
        assert security == [{"token": [needed]}], name
        answer = send(users[role], method, path)
        if ROLES.index(role) < ROLES.index(needed):
            assert needed in cause(answer, 403)
        else:
            assert answer.status_code in (200, 404, 422), name


@pytest.mark.parametrize("role", ROLES)
def test_a_question_is_answered_only_from_its_role_up(users, role):
    run_id = users["admin"].start("asks", {"role": role}, queue=f"asks {role}")
    users["admin"].reaches(run_id, "needs_you")
    for lower in ROLES[: ROLES.index(role)]:
        assert role in users[lower].refused(403, "POST", f"/runs/{run_id}/answer", {"value": 0})
    for answering in (role, "admin"):
        users[answering].reaches(run_id, "needs_you")
        users[answering].ok("POST", f"/runs/{run_id}/answer", {"value": 1})
    assert users[role].reaches(run_id, "done")["result"] == [1, 1]


def test_starts_answers_and_stops_record_the_user(users, queue):
    operator, admin = users["operator"], users["admin"]
    run_id = operator.start("asks", queue=queue)
    run, me = operator.reaches(run_id, "needs_you"), operator.ok("GET", "/me")
    assert (run["queued_by_user_id"], run["queued_by_text"]) == (me["id"], "the operator")
    operator.ok("POST", f"/runs/{run_id}/answer", {"value": 1})
    admin.ok("POST", f"/runs/{run_id}/stop")
    assert admin.reaches(run_id, "stopped")["stop_reason"] == "stopped by the admin"
    events = admin.ok("GET", f"/runs/{run_id}/events")["items"]
    (answered,) = [event["data"] for event in events if event["kind"] == "answered"]
    assert (answered["by"], answered["user_id"]) == ("the operator", me["id"])


def test_the_first_admins_token_reaches_neither_flows_nor_disk_nor_log(api, server):
    def seen(name):
        return api.reaches(api.start("variable", {"name": name}), "done")["result"]

    assert (seen("GIVEWAY_TOKEN"), seen("HOOK_SECRET")) == (None, "sesame")
    for file in filter(Path.is_file, server.site.folder.rglob("*")):
        assert TOKEN.encode() not in file.read_bytes(), file


def test_the_user_commands_take_effect_on_a_running_server(server):
    site = server.site

    def status(token):
        with Api(server.url, token) as client:
            return client.post("/api/runs/999999/stop").status_code

    first = site.cli("user", "add", "deploy").stdout.strip()
    second = site.json("user", "token", "deploy", "--label", "ci", "--expires", "90d")
    assert (status(first), status(second["token"])) == (403, 403)
    site.cli("user", "role", "deploy", "Operator")
    assert re.search(
        rf"deploy +operator +\d+, {second['id']} \(ci\)", site.cli("user", "list").stdout
    )
    site.cli("user", "revoke", "deploy", "--token", second["id"])
    assert (status(first), status(second["token"])) == (404, 401)
    link = site.json("user", "link", "deploy")["url"]
    assert link.startswith(f"{server.url}/signin?code=")
    assert status(link.partition("=")[2]) == 401
    site.cli("user", "remove", "deploy")
    assert status(first) == 401


@pytest.fixture
def client(app):
    accounts.add(app.client, "ops", "operator")
    return app.client


def new_code(client):
    return accounts.new_link(client, "ops", "http://localhost")["url"].partition("=")[2]


def is_valid(client, secret, kind=accounts.Kind.API):
    try:
        return bool(client.read(accounts.identify, secret, kind))
    except accounts.Unauthenticated:
        return False


def test_a_link_opens_one_session_which_is_no_api_token(client):
    code = new_code(client)
    session = accounts.redeem_link(client, code)
    with pytest.raises(accounts.Unauthenticated, match="used"):
        accounts.redeem_link(client, code)
    assert not is_valid(client, session)
    accounts.sign_out(client, client.read(accounts.identify, session, accounts.Kind.SESSION))
    assert not is_valid(client, session, accounts.Kind.SESSION)


def test_links_and_tokens_expire(client, monkeypatch):
    code, token = new_code(client), accounts.new_token(client, "ops", life=3600)["token"]
    now = accounts.time.time()
    monkeypatch.setattr(accounts.time, "time", lambda: now + 16 * 60)
    assert is_valid(client, token) and not is_valid(client, code, accounts.Kind.LINK)
    monkeypatch.setattr(accounts.time, "time", lambda: now + 3601)
    assert not is_valid(client, token)


def test_a_name_that_is_added_again_gets_no_old_token_back(client):
    old = accounts.new_token(client, "ops")["token"]
    with pytest.raises(accounts.Refused, match="'ops'"):
        accounts.add(client, "Ops", "admin")
    accounts.remove(client, "ops")
    new = accounts.add(client, "ops", "viewer")["token"]
    assert is_valid(client, new) and not is_valid(client, old)


def test_only_the_latest_token_from_the_environment_works_and_a_revoked_one_stays_so(client):
    for token, other in [("one", "two"), ("two", "one"), ("one", "two"), ("one", "two")]:
        accounts.open_server(client, "http://localhost", token)
        assert is_valid(client, token) and not is_valid(client, other)
    accounts.revoke(client, "admin")
    with pytest.raises(accounts.Refused, match="revoked"):
        accounts.open_server(client, "http://localhost", "one")


@pytest.mark.on("sqlite")
def test_a_user_can_be_added_before_any_server_has_run(site):
    assert "viewer, operator, admin" in site.cli("user", "add", "a", "--role", "x", expect=2).stderr
    assert "no database" in site.cli("user", "list", expect=1).stderr
    assert site.json("user", "add", "ops", "--role", "admin")["role"] == "admin"


@pytest.mark.parametrize("end", ["revoked", "expired", "replaced"])
def test_a_session_ends_with_the_token_that_opened_it(client, monkeypatch, end):
    accounts.open_server(client, "http://localhost", "first")
    made, other = (accounts.new_token(client, "admin", life=life) for life in (3600, None))
    token = "first" if end == "replaced" else made["token"]
    session, spared = (accounts.redeem_token(client, one) for one in (token, other["token"]))
    assert is_valid(client, session, accounts.Kind.SESSION)
    if end == "revoked":
        accounts.revoke(client, "admin", made["id"])
    elif end == "replaced":
        accounts.open_server(client, "http://localhost", "second")
    else:
        later = accounts.time.time() + 3601
        monkeypatch.setattr(accounts.time, "time", lambda: later)
    assert not is_valid(client, session, accounts.Kind.SESSION)
    assert is_valid(client, spared, accounts.Kind.SESSION)


def test_many_wrong_tokens_are_refused_and_the_right_one_still_works(server):
    def ask(token):  # as a proxy would, so that other tests' requests are not counted with these
        headers = {"Authorization": f"Bearer {token}", "X-Forwarded-For": "a client"}
        return server.api.get("/api/me", headers=headers)

    assert {ask("stale").status_code for _ in range(guesses.LIMIT + 1)} == {401}
    # Enough for a period to end on the way.
    answers = [ask(f"wrong-{n}") for n in range(2 * guesses.LIMIT + 1)]
    refusal = next(answer for answer in answers if answer.status_code != 401)
    assert "Try again" in cause(refusal, 429) and refusal.headers["retry-after"] == "60"
    assert ask(TOKEN).status_code == 200


def test_past_the_limit_a_short_token_is_checked_only_where_it_has_worked(monkeypatch):
    limit, now, long = guesses.Guesses(), [0.0], "long" * 4
    monkeypatch.setattr(guesses, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def outcome(address, secret):
        try:
            with limit.counting(address, secret):
                if secret not in ("short", long):
                    raise accounts.Unauthenticated
        except accounts.Unauthenticated as error:
            return "limited" if isinstance(error, accounts.TooManyGuesses) else "wrong"
        return "in"

    assert outcome("office", "short") == "in"
    for address in ("office", "elsewhere"):
        tried = [outcome(address, str(n)) for n in range(guesses.LIMIT + 1)]
        assert tried == ["wrong"] * guesses.LIMIT + ["limited"]
        assert (outcome(address, long), outcome(address, long + "er")) == ("in", "limited")
    found = [outcome(address, "short") for address in ("office", "elsewhere", "home")]
    assert found == ["in", "limited", "in"]
    now[0] += guesses.PERIOD
    assert outcome("elsewhere", "short") == "in"
