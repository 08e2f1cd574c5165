import pytest
from support.waiting import reaches, until

import giveway

pytestmark = pytest.mark.on()


def rows(app, table):
    with app.client.reading() as sql:
        return sql.row(f"SELECT count(*) FROM giveway_{table}")[0]


def flaky(app, failures, **options):
    """A flow whose calls fail `failures` times, and then answer their number."""
    calls = []

    @app.step
    def book() -> int:
        calls.append(1)
        if len(calls) <= failures:
            raise ValueError(f"unknown SKU {len(calls)}")
        return len(calls)

    @app.flow(backoff=0, **options)
    def push() -> int:
        return book()

    return push


def brief(run):
    return [
        (it["kind"], it["status"], it["result"], it["error"] and it["error"].partition("\n")[0])
        for it in run.attempts()
    ]


def test_every_attempt_and_retry_is_kept_as_it_ended(app):
    push, seen = flaky(app, 3, retries=1), []
    with app.worker():
        run = push.start()
        for again in ({}, {"fresh": True}, {"from_step": "book"}):
            giveway.gather([run], return_exceptions=True)
            assert run.attempts()[: len(seen)] == seen
            seen = run.attempts()
            run.retry(**again)
        assert run.result() == 6
    attempts = run.attempts()
    assert attempts[:5] == seen
    assert brief(run) == [
        ("start", "failed", None, "ValueError: unknown SKU 1"),
        ("automatic", "failed", None, "ValueError: unknown SKU 2"),
        ("retry", "failed", None, "ValueError: unknown SKU 3"),
        ("automatic", "done", 4, None),
        ("fresh", "done", 5, None),
        ("from_step", "done", 6, None),
    ]
    assert [it["number"] for it in attempts] == [1, 2, 3, 4, 5, 6]
    assert [bool(it["queued_by"]) for it in attempts] == [True, False, True, False, True, True]
    assert attempts[-1]["from_step"] == "book"
    times = [it[name] for it in attempts for name in ("queued_at", "began_at", "ended_at")]
    assert times == sorted(times)


def test_a_run_that_is_never_retried_stores_no_attempt(app):
    run = flaky(app, 0).start()
    assert brief(run) == [("start", "queued", None, None)]
    with app.worker():
        run.result()
    assert (brief(run), rows(app, "attempts")) == ([("start", "done", 1, None)], 0)


def test_an_attempt_has_not_begun_during_its_backoff(app):
    @app.flow(retries=1, backoff="1h")
    def push() -> None:
        raise ValueError("shut")

    with app.worker():
        run = push.start()
        reaches(run, "blocked")
        run.stop()
        reaches(run, "stopped")
    run.retry()
    _, resting, retried = run.attempts()
    assert (resting["status"], resting["began_at"]) == ("stopped", None)
    assert resting["stop_reason"].startswith("stopped by")
    assert (retried["status"], retried["stop_reason"]) == ("queued", None)


def test_a_child_that_its_parent_retries_keeps_its_failure(app):
    push = flaky(app, 1)

    @app.flow(retries=1, backoff=0)
    def parent() -> int:
        return push()

    assert parent() == 2
    assert brief(app.run(2))[0] == ("start", "failed", None, "ValueError: unknown SKU 1")
    assert app.run(2).attempts()[1]["queued_by"] == "run 1"


def test_a_refused_retry_adds_no_attempt(app):
    task = app.tasks.create("Push", flaky(app, 0))
    with app.worker():
        (run := task.dispatch()).result()
    with pytest.raises(giveway.Refused, match="Reopen it"):
        run.retry(fresh=True)
    assert len(run.attempts()) == 1


def test_attempts_are_shown_backed_up_and_pruned_with_their_run(app, site, tmp_path):
    push = flaky(app, 2, retries=2)
    push(), push()
    assert "automatic retry" in (shown := site.cli("show", "1").stdout) and "unknown SKU 2" in shown
    assert 'raise ValueError(f"unknown SKU' in site.cli("attempts", "1").stdout
    first = site.json("attempts", "1", "--limit", "2")
    rest = site.json("attempts", "1", "--cursor", first["next"])
    assert first["items"] + rest["items"] == app.run(1).attempts()
    site.cli("db", "backup", str(tmp_path / "copy.db"))
    copy = giveway.App(tmp_path / "copy.db")
    assert copy.run(1).attempts() == app.run(1).attempts()
    copy.client.close()
    assert site.json("db", "prune", "--older-than", "0") == {"runs": 1}
    assert rows(app, "attempts") == 0


def test_a_question_keeps_its_text_and_outlasts_a_fresh_retry(app, site):
    @app.flow
    def pay() -> int:
        try:
            giveway.ask("Anyone?", timeout=0)
        except TimeoutError:
            return giveway.ask("Pay how much?", type=int, details="Invoice 7")
        return 0

    with app.worker():
        run = pay.start()
        until(lambda: (run.info()["question"] or {}).get("details"))
        run.answer(10)
        assert run.result() == 10
    unanswered, answered = run.steps()
    assert (unanswered["question"], unanswered["result"]) == ("Anyone?", None)
    assert (answered["question"], answered["result"]["value"]) == ("Pay how much?", 10)
    assert "Pay how much? -> 10" in site.cli("show", "1").stdout
    run.retry(fresh=True)
    [said] = [event.data for event in run.events() if event.kind == "answered"]
    assert (said["text"], said["details"], said["value"]) == ("Pay how much?", "Invoice 7", 10)
