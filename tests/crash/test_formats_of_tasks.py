"""Live plans and Waits of earlier formats, in the states that the rules for tasks tell apart."""

import pytest
from support.waiting import reaches

from crash.formats import define
from crash.test_formats import load_fixture

pytestmark = pytest.mark.parametrize("number", [1, 2, 3, 4])

# In the fixtures, run 8 of task 1 is at Run steps, and run 9 of its first step, task 2, is queued.
STEP_RAN = "UPDATE giveway_runs SET status = 'done', began_at = 1, ended_at = 2 WHERE id = 9"
AT_A_WAIT = [
    "UPDATE giveway_waits SET kind = 'blockers' WHERE run_id = 8",
    "UPDATE giveway_tasks SET parent_id = NULL",
    "INSERT INTO giveway_relations VALUES (1, 2, 'blocks')",
]


@pytest.mark.parametrize("edits", [[], AT_A_WAIT], ids=["plan", "Wait"])
def test_an_open_task_whose_run_is_done_is_not_repeated(app, db, number, edits, monkeypatch):
    load_fixture(db, number, monkeypatch, STEP_RAN, *edits)
    assert "was left open" in app.run(8).why().summary
    assert (app.run(8).status, app.tasks.get(2).run.id) == ("needs_you", 9)


def test_a_plan_that_was_marked_done_queues_no_further_step(app, db, number, monkeypatch):
    load_fixture(db, number, monkeypatch, "UPDATE giveway_tasks SET done_at = 3 WHERE id = 1")
    define(app, lambda _: None)
    with app.worker(grace=0):
        reaches(app.run(8), "done")
        reaches(app.run(9), "done")
    assert app.tasks.get(3).run is None
