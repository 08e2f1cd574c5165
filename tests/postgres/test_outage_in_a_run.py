"""A run whose code reads its database while that is out of reach."""

import psycopg
import pytest
from support import postgres
from support.waiting import reaches, until

import giveway


@pytest.fixture
def name(cluster):
    return postgres.new_database(cluster)


@pytest.fixture
def db(cluster, name, monkeypatch):
    monkeypatch.setenv("GIVEWAY_LEASE", "2")
    return cluster.url(name)


@pytest.fixture
def let_in(cluster, name):
    with psycopg.connect(cluster.url(), autocommit=True) as admin:

        def let_in(anybody):
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {anybody}")
            if not anybody:
                others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                admin.execute(f"{others} WHERE datname = %s", [name])

        yield let_in
        let_in(True)


def test_it_waits_and_does_not_fail(app, db, let_in, latch, caplog):
    gate, arrived = latch(), []
    child = app.flow(name="child")(lambda: "child")
    undeclared = giveway.App(db).flow(name="child")(lambda: "child")
    calls = {
        "a first start": lambda: undeclared.start().result(),
        "a task": lambda: giveway.current().task.title,
        "a run": lambda: app.run(giveway.current().run_id).status,
        "a flow": lambda: child.status in giveway.FlowStatus,
        "a step's read": lambda: giveway.current().task.title,
    }

    @app.flow(queue="q", slots=len(calls))
    def reader(call: str) -> object:
        return (step if call == "a step's read" else held)(call)

    def held(call):
        arrived.append(call)
        until(gate.path.exists)
        return calls[call]()

    step = app.step(held)

    with app.worker():
        runs = [app.tasks.create(call, reader, {"call": call}, "q").dispatch() for call in calls]
        until(lambda: len(arrived) == len(calls))
        let_in(False)
        gate.open()
        until(lambda: caplog.text.count("waits for its database") == len(calls))
        let_in(True)
        assert giveway.gather(runs) == ["child", "a task", "running", True, "a step's read"]
    undeclared.app.client.close()


def test_another_database_that_is_down_fails_it(new_db, db, let_in):
    own, other = giveway.App(new_db("sqlite")), giveway.App(db)
    let_in(False)
    flow = own.flow(name="reader")(lambda: len(other.runs()))
    with own.worker():
        reaches(run := flow.start(), "failed")
    assert "cannot be reached" in run.info()["error"]
    own.client.close()
