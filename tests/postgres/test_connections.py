import pytest
from support import postgres
from support.waiting import until

import giveway
from benchmarks.postgres import free_port

PASSWORD = "hunter2hunter2"


@pytest.fixture(scope="module")
def own_cluster():
    with postgres.cluster() as cluster:
        yield cluster


def answers(app):
    try:
        return bool(app.runs())
    except giveway.StorageError:
        return False


class TestAnOutage:
    @pytest.fixture(params=["direct", "pooled"])
    def db(self, request, own_cluster):
        name = postgres.new_database(own_cluster)
        if request.param == "direct":
            yield own_cluster.url(name)
        else:
            with postgres.pooler(own_cluster) as port:
                yield own_cluster.url(name, port)

    def test_runs_from_before_and_after_it_all_execute_once_and_in_turn(self, fleet, own_cluster):
        workers = [fleet.add(), fleet.add()]
        going = fleet.job.start("a")
        fleet.sees("begin-a")
        before = fleet.quick.start("b")
        own_cluster.crash()
        fleet.open("a")
        try:
            # A pooler may hold the scheduler's statement until the server is back, with no error.
            if f":{own_cluster.port}/" in fleet.site.db:
                until(lambda: any("no longer the scheduler" in w.log.read_text() for w in workers))
        finally:
            own_cluster.start()
        until(lambda: answers(fleet.site.app), "the database")  # a pooler rests after a failure
        after = fleet.quick.start("c")
        giveway.gather([going, before, after])
        assert fleet.notes() == [
            *("first-a", "begin-a", "last-a"),
            *(f"{what}-{name}" for name in "bc" for what in ("in", "step", "out")),
        ]
        assert all("Traceback" not in worker.log.read_text() for worker in workers)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://giveway:{password}@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgres://giveway:{password}@127.0.0.1:{closed}/postgres", "Connection refused"),
        ("postgresql+psycopg://giveway@127.0.0.1:{closed}/x?password={password}", "refused"),
        ("postgresql://giveway:%zz{password}@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://giveway:a@{password}@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://giveway:a/{password}@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://127.0.0.1:{password}/postgres", "cannot be read"),
        ("mysql://giveway:{password}@127.0.0.1/shop", "'mysql' is neither"),
        ("host=127.0.0.1 password={password}", "not `key=value`"),
    ],
)
def test_a_wrong_url_gets_a_message_that_never_shows_the_password(own_cluster, url, message):
    given = url.format(password=PASSWORD, port=own_cluster.port, closed=free_port())
    with pytest.raises(giveway.GivewayError, match=message) as raised:
        giveway.App(given).runs()
    assert PASSWORD not in str(raised.value)


def test_a_missing_driver_is_named(site):
    site.write("absent/psycopg.py", "raise ImportError")
    site.env["PYTHONPATH"] = f"absent:{site.env.get('PYTHONPATH', '')}"
    said = site.cli("runs", "--db", f"postgresql://me:{PASSWORD}@127.0.0.1/shop", expect=1).stderr
    assert "`postgres` extra" in said
    assert PASSWORD not in said
