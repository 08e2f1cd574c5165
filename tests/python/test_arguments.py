"""A replay compares a call's arguments by content where they have any, and clients by class."""

import io
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
from array import array
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from types import SimpleNamespace

import httpx
import numpy
import pandas
import polars
import pyarrow
import pytest
from pydantic import BaseModel

import giveway
from giveway.common.values import digest


class Basket:
    def __init__(self, *items):
        self._items, self.me = list(items), self

    def total(self):
        return sum(self._items)


class Slotted:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


@dataclass(slots=True)
class Sparse:
    cells: dict


class Open(BaseModel, extra="allow"):
    pass


class Mailer:
    def __init__(self, n):
        self.sent, self.lock = n, threading.Lock()


class Lazy:
    def __init__(self, n):
        self.connection = n

    def close(self):
        pass


class ShopClient:
    def __init__(self, n):
        self.calls = n


def long(n):
    """It differs only in the middle, which printing leaves out."""
    return [0] * 2000 + [n] + [0] * 2000


DATA = {
    "pandas": lambda n: pandas.DataFrame({"x": long(n), "y": "text"}),
    "pandas objects": lambda n: pandas.DataFrame({"x": [[n], {"a": 1}, None]}),
    "pandas text": lambda n: pandas.Series([str(n), None]),
    "pandas nullable": lambda n: pandas.Series([n, None], dtype="Int64"),
    "pandas categories": lambda n: pandas.Series([str(n)], dtype="category"),
    "pandas times": lambda n: pandas.Series([pandas.Timestamp(n, tz="UTC")]),
    "pandas columns": lambda n: pandas.DataFrame({n: [1]}),
    "pandas index": lambda n: pandas.Series([1], pandas.MultiIndex.from_tuples([(n, "a")])),
    "pandas moment": lambda n: pandas.Timestamp(n),
    "polars": lambda n: polars.DataFrame({"x": long(n)}),
    "polars times": lambda n: polars.Series([n]).cast(polars.Datetime("ns")),
    "polars infinity": lambda n: polars.Series([numpy.inf if n == 1 else None], dtype=float),
    "arrow": lambda n: pyarrow.table({"x": long(n)}),
    "arrow slice": lambda n: pyarrow.array([0, 1, 2], pyarrow.timestamp("ns")).slice(n, 1),
    "numpy": lambda n: numpy.array(long(n))[::2],
    "numpy shape": lambda n: numpy.zeros(2).reshape(n, -1),
    "numpy objects": lambda n: numpy.array([Basket(n)], dtype=object),
    "numpy scalar": numpy.float32,
    "bytes": lambda n: io.BytesIO(bytes(n)),
    "array": lambda n: array("i", [n]),
    "numbers": lambda n: (Fraction(n, 3), 1j),
    "deque": lambda n: deque([n]),
    "object": Basket,
    "slots": Slotted,
    "namespace": lambda n: SimpleNamespace(x=n),
    "dataclass": lambda n: Sparse({(1, 2): n}),
    "model": lambda n: Open(x=n),
    "beside a client": lambda n: {1: threading.Lock(), 2: [Basket(n)]},
}
CLIENTS = {
    "lock inside": Mailer,
    "closable": Lazy,
    "named": ShopClient,
    "http": lambda n: httpx.Client(base_url=f"http://localhost:{n}", verify=False),
    "random": random.Random,
    "error": ValueError,
    "function": lambda n: lambda: n,
}


def retried(app, make, *, then, before_the_retry=lambda: None):
    """Fail after a step that takes `make(1)`, and retry with `make(then)`."""
    numbers, executed = [1], []
    take = app.step(name="take")(lambda value: executed.append(1))

    @app.flow
    def flow():
        take(make(numbers[-1]))
        assert len(numbers) > 1

    with app.worker():
        run = flow.start()
        with pytest.raises(giveway.RunFailed, match="AssertionError"):
            run.result()
        numbers.append(then)
        before_the_retry()
        run.retry().result()
    return len(executed)


@pytest.mark.parametrize("name", DATA)
def test_other_data_is_a_mismatch(app, name):
    with pytest.raises(giveway.RunFailed, match="take#1 is called with other arguments"):
        retried(app, DATA[name], then=2)


@pytest.mark.parametrize("name", CLIENTS)
def test_another_client_is_no_mismatch(app, name):
    assert retried(app, CLIENTS[name], then=2) == 1


def test_the_same_data_matches_in_another_process():
    program = (
        "import runpy, sys; made = runpy.run_path(sys.argv[1]); "
        "print(*(made['digest'](make(1)) for make in made['DATA'].values()))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    theirs = subprocess.check_output([sys.executable, "-c", program, __file__], env=environment)
    assert theirs.decode().split() == [digest(make(1)) for make in DATA.values()]


def test_a_connection_counts_by_class():
    with closing(sqlite3.connect(":memory:")) as connection, socket.socket() as sock:
        assert digest([connection, sock]) == digest(["Connection", "socket"])


def test_the_digests_of_plain_values_are_those_of_format_2():
    assert digest(((1, "a", [None, 0.5]), {"day": date.min})) == "1c7a039ff1257b6a"
    assert digest(({1: {2, "b"}}, {})) == "3056528b59df54fa"


@pytest.mark.on()
def test_a_run_of_format_2_that_knew_a_table_by_class_goes_on(app):
    def as_format_2():
        with app.client.db.writing() as sql:
            sql.run("UPDATE giveway_outcomes SET digest = '6342e7bb60604d77'")

    assert retried(app, DATA["pandas"], then=1, before_the_retry=as_format_2) == 1


def test_a_run_of_format_2_that_started_a_child_with_no_hints_goes_on(app):
    child, ready = app.flow(name="child")(lambda value: None), []

    @app.flow
    def flow():
        child({1: b"\xff"})
        assert ready

    with app.worker():
        run = flow.start()
        with pytest.raises(giveway.RunFailed, match="AssertionError"):
            run.result()
        with app.client.db.writing() as sql:
            statement = "UPDATE giveway_outcomes SET digest = ? WHERE name = 'start child#1'"
            sql.run(statement, (digest([{"value": {"1": "_w=="}}]),))
        ready.append(True)
        run.retry().result()
    assert len(app.runs(child)) == 1
