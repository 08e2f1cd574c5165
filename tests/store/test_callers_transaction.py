"""`options(connection=)`: the run exists only if the caller's transaction commits."""

import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest
import sqlalchemy
from sqlalchemy.orm import Session
from support.waiting import reaches, until

import giveway

pytestmark = pytest.mark.on()


def driver(db, **options):
    return (psycopg.connect if "://" in db else sqlite3.connect)(db, **options)


@contextmanager
def connect(db, how):
    """The connection, and a function that runs a statement on it."""
    if how == "driver":
        with closing(driver(db)) as connection:
            yield connection, connection.execute
        return
    url = db.replace("postgresql:", "postgresql+psycopg:") if "://" in db else f"sqlite:///{db}"
    engine = sqlalchemy.create_engine(url)
    with Session(engine) if how == "session" else engine.connect() as connection:
        yield connection, lambda text: connection.execute(sqlalchemy.text(text))
    engine.dispose()


@pytest.fixture
def ship(app, db):
    with closing(driver(db)) as connection:
        connection.execute("CREATE TABLE orders (id INTEGER)")
        connection.commit()
    shipped = []

    @app.flow
    def ship(order: int) -> None:
        shipped.append(order)

    ship.shipped = shipped
    return ship


@pytest.mark.parametrize("how", ["driver", "connection", "session"])
def test_a_start_commits_or_rolls_back_with_the_callers_work(app, db, ship, how):
    with app.worker(), connect(db, how) as (connection, execute):
        ship.options(connection=connection).start(1)
        execute("INSERT INTO orders VALUES (1)")
        connection.rollback()
        execute("INSERT INTO orders VALUES (2)")
        once = ship.options(connection=connection, idempotency_key="order 2")
        run = once.start(2)
        assert once.start(2) == run
        assert app.runs() == []
        connection.commit()
        ship(3)
        assert list(execute("SELECT id FROM orders")) == [(2,)]
    assert ship.shipped == [2, 3]


def test_a_start_is_found_while_only_step_results_arrive(app, db, ship):
    over = []

    @app.step
    def tick():
        giveway.sleep(0.02)
        return bool(over)

    @app.flow
    def ticking():
        while not tick():
            pass

    with app.worker(), closing(driver(db)) as connection:
        reaches(ticking.start(), "running")
        ship.options(connection=connection).start(1)
        connection.commit()
        try:
            assert until(lambda: ship.shipped, "the order to be shipped") == [1]
        finally:
            over.append(True)


def test_the_first_start_ever_may_be_in_a_transaction(app, db, ship):
    with closing(driver(db)) as connection:
        ship.options(connection=connection).start_many([{"order": 1}, {"order": 2}])
        connection.commit()
    ship(3)
    assert ship.shipped == [1, 2, 3]


def test_in_autocommit_mode_the_start_is_at_once(app, db, ship):
    autocommit = {"autocommit": True} if "://" in db else {"isolation_level": None}
    with closing(driver(db, **autocommit)) as connection:
        assert ship.options(connection=connection).start(1).status == "queued"


def test_what_cannot_be_done_in_a_transaction_is_refused(app, db, kind, new_db, ship):
    other = giveway.App(new_db(kind))
    assert other.runs() == []
    with closing(driver(db)) as connection, closing(driver(other.db)) as elsewhere:
        with pytest.raises(giveway.InvalidInput, match="neither force_removal"):
            ship.options(connection=connection, force_removal=True).start(1)
        with pytest.raises(giveway.InvalidInput, match="not to"):
            ship.options(connection=elsewhere).start(1)
    with pytest.raises(giveway.InvalidInput, match="sqlite3 or psycopg"):
        ship.options(connection="a string").start(1)
    assert app.runs() == other.runs() == []
    other.client.close()


def test_a_start_into_a_free_queue_is_not_overtaken_by_one_that_arrives_with_it(app, db, ship):
    with app.worker(), closing(driver(db)) as connection:
        runs = [ship.options(connection=connection, priority=n).start(n) for n in (0, 1, 2)]
        connection.commit()
        giveway.gather(runs)
    assert ship.shipped == [0, 2, 1]
