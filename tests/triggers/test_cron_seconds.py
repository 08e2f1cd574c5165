"""A cron line with seconds meets a change of the clocks as one without does."""

from datetime import datetime

import pytest

from giveway.common import cron


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("0 30 2 * * *", "03-27T12:00+01", ["03-28T03:00+02", "03-29T02:30+02"]),
        ("0 30 2 * * *", "10-30T12:00+02", ["10-31T02:30+02", "11-01T02:30+01"]),
        ("10,20 30 2 * * *", "03-28T03:00:05+02", ["03-28T03:00:10+02", "03-28T03:00:20+02"]),
        ("10,20 30 2 * * *", "10-31T02:30:15+02", ["10-31T02:30:20+02", "11-01T02:30:10+01"]),
        ("10,20 30 2 * * *", "10-31T02:30:15+01", ["11-01T02:30:10+01"]),
        ("*/30 * * * * *", "10-31T02:59:10+02", ["10-31T02:59:30+02", "10-31T02:00+01"]),
        ("*/30 * * * * *", "10-31T02:00+01", ["10-31T02:00:30+01", "10-31T02:01+01"]),
    ],
)
def test_ticks_in_berlin(line, start, expected):
    at, *wanted = (datetime.fromisoformat(f"2027-{it}").timestamp() for it in [start, *expected])
    assert [at := cron.next_tick(line, "Europe/Berlin", at) for _ in wanted] == wanted
