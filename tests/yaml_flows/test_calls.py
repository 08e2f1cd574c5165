"""Questions, signals, state, labels, queues and shells."""

from datetime import date

import pytest
from support.waiting import reaches

import giveway
from giveway.operations import views
from giveway.testing import Harness


def test_a_choice_is_checked_and_no_is_a_choice_like_any_other(app, flow):
    main = flow("""
        params: {more: "1\\nno"}
        steps: [{name: pick, ask: "Which?", choices: "${{ params.more }}"}]
        result: ${{ steps.pick }}
    """)
    with app.worker():
        run = main.start()
        reaches(run, "needs_you")
        for wrong in ["maybe", True, {"choice": "no", "comment": "unasked"}]:
            with pytest.raises(giveway.InvalidInput):
                run.answer(wrong)
        run.answer("no")
        assert run.result() == {"choice": "no", "comment": ""}


def test_state_signals_and_labels(app, flow):
    main = flow("""
        params: {shop: acme}
        steps:
          - {name: since, state: {get: "cursor/${{ params.shop }}"}}
          - {name: other, state: {get: nothing, default: [1]}}
          - {name: ready, wait_for: "export/${{ params.shop }}", type: object, timeout: 1h}
          - label: {rows: "${{ steps.ready.rows }}"}
          - state: {set: rows, value: {count: "${{ steps.ready.rows }}"}}
          - {name: gone, state: {delete: cursor/acme}}
          - {signal: loaded, value: "${{ steps.since }}"}
          - sleep: 1d
        result: ${{ [steps.since, steps.other, steps.gone] }}
    """)
    with Harness(app) as harness:
        app.state.set("cursor/acme", date(2030, 1, 31))
        run = main.start()
        harness.restart()
        app.signal("export/acme", {"rows": 7})
        harness.restart()
        assert run.result() == ["2030-01-31", [1], True]
        assert app.state.list() == {"rows": {"count": 7}}
        assert [it["value"] for it in app.signals()] == ["2030-01-31"]
        assert run.info()["labels"] == {"rows": "7"}


@pytest.mark.on()
def test_queues_keys_and_labels_take_expressions_and_a_task_is_read_once(app, flow):
    main = flow(
        """
        params: {shop: acme}
        queue: "{a}-${{ params.shop }}"
        key: k-${{ params.shop }}
        labels: {shop: "${{ params.shop }}"}
        steps:
          - flow: child
            queue: merge-${{ task.title or 'none' }}
            labels: {of: "${{ run.id }}"}
        """,
        child="steps: [sleep: 0]",
    )
    with app.worker():
        plain = main.start()
        plain.result()
        task = app.tasks.create("fix", main, {"shop": "birch"}).dispatch()
        task.result()
    assert [(it["queue"], it["key"]) for it in (plain.info(), task.info())] == [
        ("{a}-acme", "k-acme"),
        ("{a}-birch", "k-birch"),
    ]
    assert [(run.info()["queue"], run.info()["labels"]) for run in app.runs("child")] == [
        ("merge-fix", {"shop": "birch", "of": str(task.id)}),
        ("merge-none", {"shop": "acme", "of": str(plain.id)}),
    ]
    read = app.context().read
    assert read(views.flows.get, "default", "main")["queue"] == "{{a}}-{shop}"
    assert "main" not in read(views.flows.known_names)[1]


def test_other_shells_and_which_errors_are_retried(flow, log):
    main = flow("""
        shell: bash
        steps:
          - {name: a, run: "[[ a == a ]] && echo bash"}
          - {name: b, shell: python3, run: "import os; print(os.environ['GIVEWAY_OUTPUT_A'][::-1])"}
          - {name: c, shell: sh -uc, run: "echo $UNSET_NAME", continue_on_error: true}
          - name: d
            run: echo try >> log; false | true
            retries: 2
            retry_on: TimeoutError
            continue_on_error: true
        result: ${{ [steps.b, failed.c, failed.d] }}
    """)
    assert (main(), log()) == (["hsab", True, True], ["try"])
