"""What a YAML run keeps through an edit of its file, and through a retry."""

import pytest

import giveway
from giveway.testing import Harness


def test_a_sleep_that_is_added_to_the_file_changes_no_live_run(app, flow):
    edited = flow("steps: [{sleep: 1s}, {sleep: 7d}]").source
    main = flow("steps: [{sleep: 7d}]")
    with Harness(app) as harness:
        began, run = harness.now, main.start()
        harness.advance("1d")
        main.source = edited
        harness.restart()
        run.result()
        assert (harness.now - began).days == 7


def test_a_dispatchers_key_goes_by_its_config(app, flow):
    amounts, keys = [10, 10, 9000], []

    @app.step
    def total() -> int:
        return amounts.pop(0)

    @app.step
    def pay(amount: int) -> None:
        keys.append(giveway.current().step_key)
        raise ConnectionError

    main = flow("""
        steps:
          - {name: total, dispatcher: total}
          - {name: pay, dispatcher: pay, config: {amount: "${{ steps.total }}"}}
    """)
    with app.worker():
        run = main.start()
        for _ in range(3):
            with pytest.raises(giveway.RunFailed):
                run.result()
            if amounts:
                run.retry(from_step="total")
    assert keys[0] == keys[1] != keys[2]
