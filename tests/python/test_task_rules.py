"""Tasks that are left open, acted for, edited and cancelled."""

import pytest
from support.observing import one_after_another
from support.waiting import reaches

import giveway
from giveway import operations
from giveway.testing import Harness


@pytest.fixture
def worked():
    """The titles of the tasks that have been worked on, in order."""
    return []


@pytest.fixture
def harness(app, worked):
    @app.step
    def work(find: bool) -> None:
        task = giveway.current().task
        if find and task.title not in worked:
            app.tasks.create("Found", "chore", blocks=[task])
        worked.append(task.title)

    def late():
        giveway.wait_for_blockers()
        work(find=True)

    @app.flow
    def holder():
        work(find=True)
        giveway.wait_for_blockers()

    app.flow(late)
    app.flow(name="repeating", rerun=True)(late)
    app.flow(name="chore")(lambda: work(find=False))
    app.flow(name="plan")(lambda: [step.title for step in giveway.run_steps()])
    app.flow(name="asking")(lambda: giveway.ask("Go on?"))
    app.queue("shut", slots=0)
    with Harness(app) as harness:
        yield harness


def planned(app, *flows):
    """Return a plan on the branch `feat`, and a step for each flow, titled A, B and so on."""
    plan = app.tasks.create("Plan", "plan", branch="feat")
    return plan, *(app.tasks.create(chr(n), it, parent=plan) for n, it in enumerate(flows, 65))


def edit(task, **fields):
    return operations.tasks.change(task.app.context(), task.id, fields)


def shown(run, *fields):
    return [run.info()[field] for field in fields]


def test_a_step_that_files_a_blocker_late_is_not_repeated(app, harness, worked):
    plan, step, _ = planned(app, "late", "chore")
    run = plan.dispatch()
    harness.restart()

    found = app.tasks.list()[-1]
    assert (worked, run.status) == (["A", "Found"], "needs_you")
    assert found.run.info()["queue"] == "feat"
    why = run.why()
    assert f"Task {step.id} (A) was left open by a run that ended done" in why.summary
    assert f"giveway task done {step.id}" in why.advice
    assert step.run.why().advice == why.advice

    step.done()
    assert run.result() == ["A", "B"]
    assert worked == ["A", "Found", "B"]


def test_with_rerun_it_runs_again_after_the_blocker(app, harness, worked):
    plan, step = planned(app, "repeating")
    plan.dispatch().result()
    assert worked == ["A", "Found", "A"]
    assert step.is_done and step.run.info()["parent_id"] == plan.run.id


def test_a_wait_does_not_repeat_a_blocker_that_was_left_open(app, harness, worked):
    holder = app.flow(name="waiting")(
        lambda: giveway.ask("Go?") and len(giveway.wait_for_blockers())
    )
    blocker, task = app.tasks.create("Blocker", "late"), app.tasks.create("Holder", holder)
    run = task.dispatch()
    blocker.dispatch()
    harness.run_until_idle()
    task.blocked_by(blocker)
    run.answer(True)
    harness.run_until_idle()
    assert (worked, run.status) == (["Blocker", "Found"], "needs_you")
    blocker.dispatch()
    run.result()


def test_a_reopened_step_is_repeated_also_after_a_restart(app, harness, worked):
    plan, step = planned(app, "chore")
    step.dispatch().result()
    step.reopen()
    harness.restart()
    plan.dispatch().result()
    assert worked == ["A", "A"]


@pytest.mark.parametrize("rerun", [False, True])
def test_a_plan_with_open_steps_is_not_done(app, harness, worked, rerun):
    outer, inner = planned(app, app.flow(name="idle", rerun=rerun)(lambda: None))
    app.tasks.create("Forgotten", "chore", parent=inner)
    run = outer.dispatch()
    harness.run_until_idle()
    assert (inner.run.status, inner.is_done, run.status) == ("done", False, "needs_you")
    assert "(Forgotten) must still be done" in run.why().summary


def test_a_plan_that_is_marked_done_queues_no_further_step(app, harness):
    plan, first, second = planned(app, "asking", "chore")
    run = plan.dispatch()
    harness.run_until_idle()
    plan.done()
    first.run.answer(True)
    run.result()
    harness.run_until_idle()
    assert first.is_done and second.run is None


def test_a_child_files_a_blocker_for_its_parents_task_on_its_branch(app, harness, worked):
    middle = app.flow(name="middle")(lambda: app.flows["holder"].start().result())
    plan, step = planned(app, app.flow(name="top")(lambda: middle.start().result()))
    harness.replace("work", lambda find: find and file_a_question(app))
    run = plan.dispatch()
    harness.restart()

    found = app.tasks.list()[-1]
    assert step.info()["blocked_by"] == [found.id]
    assert found.run.info()["queue"] == "feat"
    assert app.runs(flow="holder")[0].info()["waits_on"] == [found.id]
    found.run.answer(True)
    assert run.result() == ["A"]


def file_a_question(app):
    app.tasks.create("Found", "asking", blocks=[giveway.current().task])


def test_only_an_attached_child_has_the_task_and_none_runs_its_steps(app, harness, worked):
    @app.flow
    def child() -> list:
        task = giveway.current().task
        return [task and task.title, giveway.run_steps()]

    @app.flow
    def parent() -> list:
        return giveway.gather([child.start(), child.options(detached=True).start()])

    plan, _ = planned(app, "chore")
    edit(plan, flow="parent")
    assert plan.dispatch().result() == [["Plan", []], [None, []]]
    assert worked == []


def test_a_child_that_outlives_its_parent_keeps_the_task(app, harness):
    child = app.flow(name="child")(lambda: giveway.ask("Go on?") and giveway.current().task.title)
    task = app.tasks.create("Mine", app.flow(name="parent")(lambda: child.start().id))
    orphan = app.run(task.dispatch().result())
    harness.restart()
    orphan.answer(True)
    assert orphan.result() == "Mine"


def test_a_blocker_of_a_blocker_stays_on_the_branch(app, harness):
    @app.flow
    def delegating():
        app.tasks.create("Nested", "holder", blocks=[giveway.current().task])
        giveway.wait_for_blockers()

    planned(app, delegating)[0].dispatch().result()
    assert [task.run.info()["queue"] for task in app.tasks.list()] == ["main", *["feat"] * 3]


def test_a_tasks_runs_have_its_priority(app, harness):
    low, high = (app.tasks.create("T", "chore", queue="shut", priority=n) for n in (-1, 2))
    low.dispatch(), high.dispatch()
    assert [shown(task.run, "priority", "behind") for task in (low, high)] == [[-1, 2], [2, 1]]
    edit(low, priority=3)
    assert shown(low.run, "priority", "behind") == [3, 1]
    with pytest.raises(giveway.InvalidInput, match="priority"):
        edit(low, priority=2**31)


@pytest.mark.on()
def test_an_edit_reaches_the_queued_run_and_a_cancellation_is_stored(app, echo):
    @app.flow(key="{shop}", labels={"shop": "{shop}"})
    def sync(shop: str, notes: str) -> str:
        return f"{shop} {len(notes)}"

    task, dropped = (app.tasks.create("T", echo, {"value": 1}) for _ in range(2))
    run = task.dispatch()
    dropped.dispatch(), dropped.cancel()
    assert edit(task, flow="sync", params={"shop": "acme", "notes": "x" * 2000}, queue="b") is None
    assert shown(run, "flow", "queue", "key", "labels") == ["sync", "b", "acme", {"shop": "acme"}]
    assert app.runs(flow="sync", label={"shop": "acme"}) == [run]
    with app.worker():
        reaches(run, "done")
    assert task.run.result() == "acme 2000"
    assert (dropped.is_cancelled, dropped.is_done, dropped.run.status) == (True, False, "stopped")
    assert app.tasks.list(done=False) == []


def test_an_edit_that_its_queued_run_cannot_take_changes_nothing(app, harness):
    task = app.tasks.create("T", "chore", queue="shut")
    run = task.dispatch()
    with pytest.raises(giveway.Refused, match=rf"has no flow.*run {run.id} is queued"):
        edit(task, flow=None, title="New")
    assert (task.title, task.info()["flow"], run.status) == ("T", "chore", "queued")


def test_a_run_that_has_begun_keeps_its_values_until_it_is_retried_fresh(app, harness):
    @app.flow
    def sized(size: int) -> int:
        app.steps["work"](find=False)
        return giveway.ask("Go on?") and size

    task = app.tasks.create("T", sized, {"size": 1})
    run = task.dispatch()
    harness.run_until_idle()
    assert f"Run {run.id} has already begun" in edit(task, params={"size": 2}, queue="shut")
    run.stop()
    harness.run_until_idle()
    run.retry()
    harness.run_until_idle()
    assert shown(run, "params", "queue") == [{"size": 1}, "main"]
    run.stop()
    harness.run_until_idle()

    assert shown(run.retry(fresh=True), "params", "queue") == [{"size": 2}, "shut"]
    edit(task, params={"size": 3}, queue=None)
    harness.run_until_idle()
    run.answer(True)
    assert run.result() == 3


def test_a_plan_skips_a_cancelled_step_whose_run_is_stopped(app, harness):
    plan, first, second = planned(app, "asking", "chore")
    run = plan.dispatch()
    harness.run_until_idle()
    first.cancel(), first.cancel()

    assert run.result() == ["B"]
    assert plan.is_done and one_after_another(first.run, second.run)
    assert "its task was cancelled by" in first.run.info()["stop_reason"]
    assert f"giveway task reopen {first.id}" in first.run.why().advice
    for refused in (first.dispatch, first.run.retry):
        with pytest.raises(giveway.Refused, match=r"is cancelled\. Reopen it"):
            refused()
    with pytest.raises(giveway.Refused, match="is done"):
        second.cancel()


@pytest.mark.parametrize("remedy", ["reopen", "remove"])
def test_what_a_cancelled_step_blocks_needs_a_person(app, harness, worked, remedy):
    plan, first, second = planned(app, "asking", "chore")
    second.blocked_by(first)
    run = plan.dispatch()
    harness.run_until_idle()
    first.cancel()
    harness.restart()

    assert (run.status, second.run.status) == ("needs_you", "queued")
    assert run.why().advice == (
        f"Run `giveway task reopen {first.id}`, or to go on without it "
        f"`giveway task relate {second.id} blocked-by {first.id} --remove`."
    )
    if remedy == "reopen":
        edit(first, flow="chore")
        first.reopen()
    else:
        second.blocked_by(first, remove=True)
    run.result()
    assert worked == {"reopen": ["A", "B"], "remove": ["B"]}[remedy]


def test_a_holder_waits_on_a_cancelled_blocker_until_it_is_reopened(app, harness):
    harness.replace("work", lambda find: file_a_question(app))
    run = app.tasks.create("Holder", "holder").dispatch()
    harness.run_until_idle()
    found = app.tasks.list()[-1]
    found.cancel()
    harness.restart()
    assert run.status == "needs_you" and run.info()["blockers"][0]["cancelled"]

    found.reopen()
    harness.run_until_idle()
    assert run.status == "blocked"
    found.run.answer(True)
    run.result()


def test_a_cancelled_plan_stops_its_step_and_queues_no_other(app, harness):
    plan, first, second = planned(app, "asking", "chore")
    plan.dispatch()
    harness.run_until_idle()
    plan.cancel()
    harness.run_until_idle()
    assert (plan.run.status, first.run.status, second.run) == ("stopped", "stopped", None)
