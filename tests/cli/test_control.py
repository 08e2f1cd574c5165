"""Commands that steer runs, flows, queues and projects."""

import pytest
from support.owing import owing_run
from support.waiting import LIMIT, reaches

import giveway
from giveway.cli.commands import workers


@pytest.fixture
def idle(app):
    return app.flow("idle")(lambda: None)


@pytest.fixture
def owing(app):
    return owing_run(app)


def test_stopping_a_run_and_then_its_flow(cli, idle, flows):
    runs = idle.start_many([{}] * 3)
    done = cli("stop", "--run", 2)
    assert (done.stdout, done.stderr) == ("Run 2 (idle) is stopped.\n", "")
    assert [run.status for run in runs] == ["queued", "stopped", "queued"]
    assert cli("stop", "idle").stdout == "Stopped flow idle: 0 going, 2 queued.\n"
    assert runs[0].info()["stop_reason"].endswith("(CLI)")
    assert "stop --run 3" in cli("stop", 3, expect=1).stderr
    cli("stop", expect=2)
    cli("stop", "idle", "--run", 1, expect=2)


def test_force_removal_stops_the_going_run(cli, flows, site):
    site.spawn("worker")
    going = site.app.run(cli.json("start", "count")["id"])
    reaches(going, "needs_you")
    assert "No worker" not in cli("start", "count", "--force-removal").stderr
    reaches(going, "stopped")
    reaches(site.app.run(2), "needs_you")


def test_a_refused_retry_holds_up_no_other(cli, idle):
    runs = idle.start_many([{}] * 3)
    runs[0].stop()
    runs[2].stop()
    done = cli("retry", 1, 2, 3, expect=1)
    assert "Run 2 is queued. Only a run that has ended" in done.stderr
    assert [run.status for run in runs] == ["queued"] * 3


def test_a_retry_runs_again_what_it_is_told_to(cli, app):
    calls = []
    fetch, load = (app.step(name)(lambda name=name: calls.append(name)) for name in "ab")
    with app.worker():
        run = app.flow("both")(lambda: [fetch(), load()]).start()
        for options in (["--from-step", "b"], ["--fresh"]):
            run.result(LIMIT)
            cli("retry", run.id, *options)
        run.result(LIMIT)
    assert calls == ["a", "b", "b", "a", "b"]


def test_bump_puts_a_run_first(cli, idle):
    idle.start_many([{}] * 3)
    assert cli.json("bump", 3)["behind"] == 1


@pytest.mark.parametrize(
    ("kind", "typed", "expected"),
    [(bool, "Yes", True), (bool, "n", False), (str, "no", "no"), (list[int], "[1, 2]", [1, 2])],
)
def test_an_answer_is_read_as_its_question_needs(cli, app, kind, typed, expected):
    with app.worker():
        run = app.flow("asking")(lambda: giveway.ask("Well?", kind)).start()
        reaches(run, "needs_you")
        assert "not the open one" in cli("answer", 1, typed, "--question", "x", expect=1).stderr
        cli("answer", 1, typed)
        assert run.result(LIMIT) == expected
    assert "has no open question" in cli("answer", 1, typed, expect=1).stderr


def test_a_flow_can_be_paused_before_it_has_ever_run(cli, flows):
    assert "Did you mean 'echo'?" in cli("pause", "eco", expect=1).stderr
    assert cli.json("pause", "echo")["paused"] is True
    assert "idle, paused" in cli("flows").stdout
    assert cli.json("resume", "echo")["paused"] is False


def test_slots_are_set_and_given_back_to_the_project(cli, idle):
    idle.start()
    assert cli.json("slots", "idle", 0)["slots"] == 0
    cli("project", "set", "default", "--slots", 4)
    assert cli.json("slots", "idle", "default")["slots"] == 4
    assert "Did you mean 'idle'?" in cli("slots", "idel", 2).stderr
    assert "slots must be a whole number" in cli("slots", "idle", -1, expect=2).stderr


def test_projects_are_added_changed_and_listed(cli, flows):
    assert cli.json("project", "add", "shop", "--slots", 3)["slots"] == 3
    assert "already a project" in cli("project", "add", "shop", expect=1).stderr
    assert "Did you mean 'shop'?" in cli("project", "set", "shp", "--slots", 1, expect=1).stderr
    cli("project", "set", "default", "--default-flow", "jbo", expect=1)
    cli("project", "set", "default", "--default-flow", "job")
    listed = [(p["name"], p["default_flow"]) for p in cli.json("project", "list")["items"]]
    assert listed == [("default", "job"), ("shop", None)]
    assert cli.json("project", "set", "default", "--default-flow", "")["default_flow"] is None


@pytest.mark.parametrize("what", [("--run", 1), ("locks",)])
def test_a_forced_stop_ends_a_run_that_owes_a_cleanup(cli, app, owing, what):
    assert cli("stop", "--run", owing.id).stdout == "Run 1 (locks) is stopping.\n"
    assert "giveway stop --run 1 --force" in cli("why", owing.id).stdout
    cli("stop", *what, "--force")
    assert owing.status == "stopped"
    assert [event.kind for event in owing.events()][-2:] == ["cleanup_skipped", "run_ended"]


def test_a_queued_run_is_moved_to_the_latest_version(cli, app):
    run = app.flow("sync", version="1")(lambda: None).start()
    later = giveway.App(app.db)
    later.flow("sync", version="2")(lambda: None)
    with later.worker():
        pass
    assert cli("retry", run.id, "--latest").stdout == "Run 1 (sync) is queued, at version 2.\n"
    assert run.info()["behind"] == 1
    later.client.close()


def test_workers_are_listed_with_their_runners():
    runners = [
        {"pid": 41234, "kind": "process", "memory": 30_000_000, "runs": [7]},
        {"pid": 41235, "kind": "template", "memory": 12_400_000, "runs": []},
    ]
    worker = {"id": "w", "status": "working", "runs": [7], "queues": None, "escorts": None}
    worker |= {"flows": [{"version": "2"}], "older": [{"version": "1"}], "runners": runners}
    assert [" ".join(line.split()) for line in workers._tables([worker]).splitlines()] == [
        "WORKER STATUS EXECUTING RUNNERS MEMORY FLOWS VERSIONS OLDER QUEUES",
        "w working 1 1 42 MB 1 2 1 all",
        "",
        "RUNNER WORKER KIND MEMORY RUNS",
        "41234 w process 30 MB 7",
        "41235 w template 12 MB",
    ]
