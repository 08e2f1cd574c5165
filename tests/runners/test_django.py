"""Steps that use Django's ORM on a PostgreSQL server, which is not giveway's database."""

import json

import psycopg
import pytest
from support import postgres
from support.waiting import until

import giveway
from benchmarks.postgres import USER

KEPT_OPEN = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}

pytestmark = pytest.mark.parametrize("mode", ["process", "shared", "embedded"])


@pytest.fixture(scope="module")
def server():
    with postgres.cluster() as cluster:
        yield cluster


class Shop:
    def __init__(self, server, place, mode, **settings):
        self.server, self.name = server, postgres.new_database(server)
        self.query("CREATE TABLE shop_order (id serial PRIMARY KEY)")
        place.env["SHOP_DATABASE"] = json.dumps(
            {
                "ENGINE": "django.db.backends.postgresql",
                "HOST": "127.0.0.1",
                "PORT": server.port,
                "USER": USER,
                "PASSWORD": server.password,
                "NAME": self.name,
                **settings,
            }
        )
        place.use("django").work(mode)

    def query(self, statement):
        with psycopg.connect(self.server.url(self.name), autocommit=True) as connection:
            return connection.execute(statement).rowcount

    def connections(self, column="pid"):
        return self.query(
            f"""SELECT {column} FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid != pg_backend_pid()"""
        )

    def drop_connections(self):
        assert self.connections("pg_terminate_backend(pid, 5000)") > 0

    def restart(self):
        self.server.crash()
        self.server.start()


@pytest.mark.parametrize("settings", [{}, KEPT_OPEN], ids=["default", "kept open"])
def test_steps_go_on_after_the_server_drops_them_or_restarts(server, place, mode, settings):
    shop = Shop(server, place, mode, **settings)
    for mishap in (shop.drop_connections, shop.restart):
        runs = [place.start(flow, gate=mishap.__name__) for flow in ("shop", "async_shop") * 2]
        for run in runs:
            place.sees(run, "ordered")
        mishap()
        place.open(mishap.__name__)
        assert giveway.gather(runs) == [True] * 4
    assert giveway.gather(place.start_many("shop", [{}] * 3)) == [True] * 3
    assert shop.query("SELECT FROM shop_order") == 2 * (4 + 4 + 3)


def test_no_connection_stays_open_between_steps_or_after_runs(server, place, mode):
    shop = Shop(server, place, mode)
    runs = [place.start(flow, gate="go") for flow in ("shop", "async_shop") * 3]
    until(lambda: shop.connections() == 6, "a connection for each step")
    place.open("go")
    giveway.gather(runs)
    place.sees(place.start("order_and_wait"), "waiting")
    until(lambda: shop.connections() == 0, "the connections to close")
