from contextlib import closing

import pytest

import giveway
from crash.formats import FOLDER, define
from giveway.operations.client import Client
from giveway.store import checking, schema

pytestmark = pytest.mark.on()


def lay_down(db, number, monkeypatch):
    with monkeypatch.context() as then, closing(Client(db)) as client:
        then.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:number])
        with client.db.writing() as sql:
            for statement in (FOLDER / f"{number}.sql").read_text().split(";\n")[:-1]:
                sql.run(statement)
            sql.renumber()


@pytest.mark.parametrize("has_successor", [False, True])
@pytest.mark.parametrize("number", range(1, len(schema.MIGRATIONS) + 1))
def test_a_database_of_any_format_is_carried_on(app, db, number, has_successor, monkeypatch):
    lay_down(db, number, monkeypatch)
    if has_successor:
        later = "ALTER TABLE giveway_flows ADD COLUMN colour TEXT"
        monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later])
    executed = []
    flows = define(app, executed.append)
    runs = app.runs()[::-1]
    done, failed, asking, parent, _child, queued, stopped, plan, _first, sleeping = runs
    assert [run.status for run in runs] == [
        *("done", "failed", "needs_you", "blocked", "running"),
        *("queued", "stopped", "blocked", "queued", "blocked"),
    ]
    with pytest.raises(giveway.RunFailed, match="the shop is shut"):
        failed.result()
    assert [line["text"] for line in done.logs()] == ["in done 1", "in done 2"]
    assert flows.job.options(idempotency_key="once").start("queued").id == queued.id
    with app.worker():
        asking.answer(7), failed.retry(), stopped.retry()
        new = flows.job.start("new")
        assert giveway.gather([done, failed, asking, parent, queued, plan, sleeping]) == [
            "done 1, done 2",
            "failed 1, failed 2",
            7,
            "parent, child 1, child 2",
            "queued 1, queued 2",
            ["First", "Second"],
            "awake",
        ]
        giveway.gather([stopped, new])
    assert new.id > sleeping.id
    assert "the shop is shut" in failed.attempts()[0]["error"]
    assert asking.steps()[-1]["question"] == "How many"
    whole = [
        f"{n} {part}" for n in ("queued", "stopped", "first", "second", "new") for part in "12"
    ]
    assert sorted(executed) == sorted(["failed 2", "child 2", "awake", *whole])
    assert [task.is_done for task in app.tasks.list()] == [True] * 4
    with app.client.reading() as sql:
        assert checking.problems(sql) == []
        assert ("colour" in sql.columns("giveway_flows")) == has_successor


def test_a_migration_that_fails_changes_nothing(db, monkeypatch):
    lay_down(db, len(schema.MIGRATIONS), monkeypatch)
    broken = "DELETE FROM giveway_runs;\nALTER TABLE giveway_nothing ADD COLUMN colour TEXT"
    with monkeypatch.context() as later, pytest.raises(giveway.StorageError, match="nothing"):
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, broken])
        _ = Client(db).db
    with closing(Client(db)) as client, client.reading() as sql:
        assert sql.row("SELECT count(*) FROM giveway_runs") == (10,)
