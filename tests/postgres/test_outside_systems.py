"""giveway's tables in a database that is also used in other ways."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from support import postgres
from support.waiting import until

import giveway

pytestmark = pytest.mark.on("postgres")


@pytest.fixture
def ship(app):
    assert app.runs() == []  # This makes the tables.
    return app.flow(name="ship")(lambda: "shipped")


def test_flows_run_in_a_database_that_is_published(cluster, kind):
    url = cluster.url(postgres.new_database(cluster))
    app = giveway.App(url)
    with psycopg.connect(url, autocommit=True) as admin, closing(app.client):
        admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        assert app.flow(name="flow")(lambda: 1)() == 1
        for (table,) in admin.execute("SELECT tablename FROM pg_publication_tables").fetchall():
            admin.execute(f"DELETE FROM {table} WHERE false")  # It fails with no replica identity.


def test_keyed_starts_take_no_more_of_the_servers_locks_than_one(db, ship):
    locks = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()"
    with psycopg.connect(db) as connection:
        counts = []
        for number in range(40):
            ship.options(connection=connection, idempotency_key=str(number)).start()
            counts.append(connection.execute(locks).fetchone()[0])
        assert counts[-1] == counts[9]
        assert connection.execute("SELECT * FROM giveway_claims").fetchall() == []


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_key_in_an_open_transaction_holds_back_only_its_own_starts(app, db, ship, ending):
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
    with app.worker(), ThreadPoolExecutor() as pool, psycopg.connect(db) as connection:
        first = ship.options(connection=connection, idempotency_key="a").start()
        with pytest.raises(giveway.Refused, match="Another transaction is starting"):
            ship.options(idempotency_key="a", force_removal=True).start()
        assert ship.options(idempotency_key="b", force_removal=True)() == "shipped"
        second = pool.submit(ship.options(idempotency_key="a").start)
        until(lambda: connection.execute(waiting).fetchone(), "the second start to wait")
        getattr(connection, ending)()
        assert (second.result() == first) == (ending == "commit")
        assert second.result().result() == "shipped"
    assert len(app.runs()) == 2


@pytest.mark.parametrize("level", ["REPEATABLE_READ", "SERIALIZABLE"])
def test_a_key_committed_after_the_callers_snapshot_gives_the_earlier_run(app, db, ship, level):
    with psycopg.connect(db) as connection:
        connection.isolation_level = psycopg.IsolationLevel[level]
        connection.execute("CREATE TABLE orders AS SELECT 1")
        earlier = ship.options(idempotency_key="a").start()
        assert ship.options(connection=connection, idempotency_key="a").start() == earlier
        connection.commit()
        assert connection.execute("SELECT * FROM orders").fetchall() == [(1,)]
    assert app.runs() == [earlier]
