"""The short ways to a list of runs give what reading every row gives."""

import itertools
import random

import pytest

from giveway import Status
from giveway.store import listings


@pytest.mark.on()
@pytest.mark.parametrize(("few", "many"), [(10_000, 300_000), (5, 300_000), (5, 20)])
def test_a_search_finds_the_newest_runs_that_fit(app, monkeypatch, few, many):
    for name, size in {"_RECENT": 20, "_FEW": few, "_WALKED": few, "_MANY": many}.items():
        monkeypatch.setattr(listings, name, size)
    rng, runs = random.Random(5), []
    for run_id in rng.sample(range(1, 900), 600):
        status = rng.choices(list(Status), [5, 1, 1, 1, 1, 20, 2, 3])[0]
        began = status != "queued" and (status != "stopped" or rng.random() < 0.5)
        ended = status in ("done", "failed", "stopped")
        queue = "old" if run_id < 200 else rng.choice("qr")
        times = (1.0 if began else None, rng.random() + 1 if ended else None)
        runs.append((run_id, rng.choice("fg"), queue, str(status), *times))
    with app.client.db.writing() as sql:
        sql.run_many(
            """INSERT INTO giveway_runs (id, flow, queue, status, began_at, ended_at, project,
                priority, position, attempt, epoch, updated_at, created_at, terms, standing, params)
            VALUES (?, ?, ?, ?, ?, ?, 'default', 0, 0, 1, 0, 0, 0, '{}', '{}', '{}')""",
            runs,
        )

    choices = [[], *([status] for status in Status), [Status.DONE, Status.QUEUED, Status.FAILED]]
    with app.client.reading() as sql:
        for flow, queue, statuses, before in itertools.product(
            (None, "f"), (None, "q", "old", "none"), choices, (None, 450, 0)
        ):
            filters = {name: value for name, value in (("flow", flow), ("queue", queue)) if value}
            fitting = [
                run_id
                for run_id, its_flow, its_queue, status, *_ in runs
                if flow in (None, its_flow) and queue in (None, its_queue)
                if (not statuses or status in statuses) and (before is None or run_id < before)
            ]
            found = listings.newest_ids(sql, filters, statuses, before, 10)
            assert found == sorted(fitting, reverse=True)[:10], (filters, statuses, before)
