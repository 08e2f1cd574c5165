import hashlib
import time
from contextlib import closing

import pytest

import giveway
from crash.formats import FOLDER, define
from giveway.operations.client import Client
from giveway.store import checking, meta, restore, run_rows, schema

pytestmark = pytest.mark.on()


def load_fixture(db, number, monkeypatch, *edits):
    with monkeypatch.context() as then, closing(Client(db)) as client:
        then.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:number])
        with client.db.writing() as sql:
            fixture = (FOLDER / f"{number}.sql").read_text().split(";\n")[:-1]
            for statement in [*fixture, *edits]:
                sql.run(statement)
            sql.reset_sequences()


@pytest.mark.parametrize("has_successor", [False, True])
@pytest.mark.parametrize("number", range(1, len(schema.MIGRATIONS) + 1))
def test_a_database_of_any_format_is_carried_on(app, db, number, has_successor, monkeypatch):
    load_fixture(db, number, monkeypatch)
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


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_released_slot_stays_released_after_the_migration(app, db, number, monkeypatch):
    release = """UPDATE giveway_runs SET standing = '{"released":true}' WHERE flow = 'asking'"""
    load_fixture(db, number, monkeypatch, release)
    assert [run.info()["flow"] for run in app.runs() if run.info()["released"]] == ["asking"]
    with app.client.reading() as sql:
        restored = restore.restore(sql, time.time()).runs.values()
    assert [run.route.flow.name for run in restored if run.released] == ["asking"]


@pytest.mark.on()
def test_schedules_get_names_in_the_migration(app, db, monkeypatch):
    rows = [f"('{id}', 'default', 'job', '0 3 * * *', 'UTC', '{{}}', 4e9)" for id in "ab"]
    load_fixture(db, 3, monkeypatch, f"INSERT INTO giveway_schedules VALUES {', '.join(rows)}")
    listed = [(it["name"], it["catch_up"], it["in_code"]) for it in app.schedules.list()]
    assert listed == [("job", "latest", True), ("job-b", "latest", True)]


def test_the_names_in_a_runs_json_stay_as_earlier_formats_have_them():
    state = """executing due refused spent crashes not_before replaces owes cleaning cleanup_until
        forced deaths attached ending with_parent unwinds"""
    options = "version key_slots retries timeout schedule detached keep_jdm"
    assert set(run_rows.RunState.__struct_encode_fields__) >= set(state.split())
    assert set(run_rows.RunOptions.__struct_encode_fields__) >= set(options.split())


def test_a_migration_that_fails_changes_nothing(db, monkeypatch):
    load_fixture(db, len(schema.MIGRATIONS), monkeypatch)
    broken = "DELETE FROM giveway_runs;\nALTER TABLE giveway_nothing ADD COLUMN colour TEXT"
    with monkeypatch.context() as later, pytest.raises(giveway.StorageError, match="nothing"):
        later.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, broken])
        _ = Client(db).db
    with closing(Client(db)) as client, client.reading() as sql:
        assert sql.row("SELECT count(*) FROM giveway_runs") == (10,)


@pytest.mark.on()
def test_a_process_that_was_open_during_a_migration_does_not_schedule(app):
    run = app.flow(name="work")(lambda: None).start()
    with app.client.db.writing() as sql:
        meta.put(sql, "format", str(len(schema.MIGRATIONS) + 1))
    for _ in range(2):
        with pytest.raises(giveway.StorageError, match="newer giveway"):
            run.stop()


@pytest.mark.on("postgres")
def test_a_version_that_does_not_check_the_format_gets_no_term(app):
    with pytest.raises(giveway.StorageError, match="newer giveway"):
        app.client.db.rows("UPDATE giveway_lease SET term = term + 1")


def test_a_released_format_is_never_edited():
    digests = [hashlib.sha256(script.encode()).hexdigest()[:12] for script in schema.MIGRATIONS]
    assert digests[:4] == ["c9c7143678a3", "d7d88e100c68", "8f0853b31264", "bfc0cb5984df"]
