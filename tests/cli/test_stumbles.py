"""What a newcomer is told after a usual mistake."""

import pytest
from support.waiting import reaches, until

import giveway


@pytest.mark.parametrize(
    ("name", "hint"),
    [("speak", "'speak' is a step"), ("flows.py", "its file as `--flows flows.py`")],
)
def test_starting_what_is_no_flow_says_what_it_is(cli, flows, name, hint):
    assert hint in cli("start", name, expect=1).stderr


@pytest.mark.parametrize("call", ["runs", "flows", "check", "start echo", "task add title"])
def test_below_a_project_its_folder_is_named_and_nothing_is_made(cli, flows, monkeypatch, call):
    below = flows.parent / "data" / "old"
    below.mkdir(parents=True)
    monkeypatch.chdir(below)
    monkeypatch.delenv("GIVEWAY_DB")
    done = cli(*call.split(), expect=1)
    assert f"There are flows in {flows.parent}:" in done.stderr
    assert "importing the flows" not in done.stderr
    assert list(below.iterdir()) == []


@pytest.mark.parametrize("file", ["flows.py", "flows/deeper/jobs.py"])
def test_files_that_give_no_flow_are_told_what_one_is(cli, site, file):
    site.write(file, "def job(): pass")
    assert "under @app.flow, and in no subfolder" in cli("start", "job", expect=1).stderr


def test_a_yaml_question_is_shown_and_a_retry_says_that_it_keeps_the_old_file(cli, site):
    app = giveway.App(site.db)
    (flow,) = app.load(site.write("flows/gate.yaml", "steps: [ask: Ship it?]"))
    with app.worker():
        run = flow.start()
        reaches(run, "needs_you")
        assert "It asks: Ship it?" in cli("why", run.id).stdout
        assert "say yes or no" in cli("answer", run.id, "maybe", expect=2).stderr
        cli("answer", run.id, "no")
        reaches(run, "stopped")
    assert "--fresh takes the present file" in cli("retry", run.id).stderr
    run.stop()
    assert "--fresh" not in cli("retry", run.id, "--fresh").stderr
    app.client.close()


def test_a_start_that_the_live_worker_cannot_take_points_to_why(cli, flows, app):
    assert "giveway why" not in cli("start", "echo").stderr
    with app.worker():
        until(lambda: cli.json("workers")["items"])
        assert "`giveway why 2` says what it lacks" in cli("start", "echo").stderr


@pytest.mark.parametrize(
    ("command", "is_about_a_path"), [("./export.sh", True), ("cat a.csv", True), ("exit 3", False)]
)
def test_a_yaml_command_that_misses_a_file_says_where_it_ran(app, site, command, is_about_a_path):
    file = site.write("flows/job.yaml", f"steps: [run: {command}]")
    with pytest.raises(giveway.RunFailed, match="exit status") as failure:
        app.load(file)[0]()
    assert (f"It ran in {file.parent};" in str(failure.value)) == is_about_a_path


def test_a_task_is_shown_with_the_titles_of_those_related_to_it(cli, site):
    blockers = [site.app.tasks.create(f"Part {number}") for number in range(1, 13)]
    whole = site.app.tasks.create("Whole", blocked_by=blockers)
    shown = " ".join(cli("task", "show", whole.id).stdout.split())
    assert "Blocked by 1 (Part 1) 2 (Part 2)" in shown
    assert "10 (Part 10) and 2 more" in shown
    assert "13 (Whole)" in cli("task", "show", 1).stdout
