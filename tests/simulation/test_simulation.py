from collections import Counter

import pytest

from simulation.driver import simulate
from simulation.naive.world import Violation


def test_the_scheduler_agrees_with_a_naive_reading_of_the_rules(app):
    tally = sum((simulate(app.client.db, seed) for seed in range(40)), Counter())

    rules = {"begin", "lend", "resume", "stall", "dispatch", "shelved", "Deadlock", "Refused"}
    faults = {"failed_commit", "new_scheduler", "lost_link", "clock_jump", "repeat", "rebuild"}
    cleanup = {"resumed to clean up", "cleanup_skipped", "cleanup_failed", "cleanup timer"}
    assert {name for name, count in tally.items() if count >= 10} >= rules | faults | cleanup


def test_a_failure_replays_from_its_seed_and_shows_its_history(app, monkeypatch):
    monkeypatch.setattr("giveway.kernel.gates.has_room", lambda gate: False)
    failures = []
    for _ in range(2):
        with pytest.raises(Violation, match=r"python -m simulation --seed 3 ") as caught:
            simulate(app.client.db, 3)
        failures.append((str(caught.value), caught.value.__notes__))

    assert failures[0] == failures[1]
    assert "Await(run_id=" in failures[0][1][0]
