import itertools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.soak import soak


def test_the_log_and_memory_stay_bounded_under_overlapping_readers_and_a_stalled_stream():
    *samples, summary = soak(seconds=2, rate=60, ballast=2**19, samples=4, at_least=120)
    assert summary["database_mib"] > 50
    assert max(sample["wal_mib"] for sample in samples) < 40
    # Each process by itself, since runners are added and warm up.
    pairs = zip(samples[0]["memory_mib"], summary["memory_mib"], strict=False)
    assert max(last - first for first, last in pairs) < 35


@pytest.mark.on("sqlite")
def test_the_log_stays_short_though_new_readers_keep_taking_the_old_ones_places(app, db):
    store, over, sizes = app.client.db, threading.Event(), []

    def read():
        readers = [sqlite3.connect(db, isolation_level=None) for _ in range(3)]
        for reader in itertools.cycle(readers):
            reader.rollback()
            reader.execute("BEGIN").execute("SELECT * FROM giveway_projects").fetchall()
            if over.wait(0.02):
                break
        for reader in readers:
            reader.close()

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        try:
            for number in range(130):
                with store.writing() as sql:
                    sql.run("REPLACE INTO giveway_meta VALUES ('x', ?)", (f"{number:4}" * 2**18,))
                sizes.append(Path(f"{db}-wal").stat().st_size / 2**20)
        finally:
            over.set()
    reading.result()
    assert max(sizes) < 40
