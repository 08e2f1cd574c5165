import datetime
import decimal
import json
import os

import pytest
from support.waiting import reaches, until

import giveway


def question(run):
    return until(lambda: run.info()["question"], "a question")


def test_shell_steps_run_in_order_in_the_folder_of_the_file(flow, folder):
    (folder / "below").mkdir()
    main = flow("""
        env: {WHO: flow, WHAT: flow}
        steps:
          - {name: first-one, run: pwd -P}
          - {name: second, run: pwd -P, cwd: below}
          - run: echo "$GIVEWAY_OUTPUT_FIRST_ONE $SECOND $WHO $WHAT"
            env: {SECOND: "in ${{ steps.second }}", WHAT: step}
          - sleep: 1ms
    """)
    assert main() == f"{folder.resolve()} in {folder.resolve()}/below flow step"


def test_a_shell_step_has_retries_and_a_timeout(flow):
    main = flow("""
        steps:
          - {run: 'test "$GIVEWAY_ATTEMPT" = 3', retries: 2, backoff: 0}
          - {name: slow, run: sleep 600, timeout: 20ms}
    """)
    with pytest.raises(giveway.RunFailed, match=r"TimeoutError.*sleep 600"):
        main()


def test_a_large_output_burdens_only_the_steps_that_ask_for_it(app, flow):
    app.step(lambda text: len(text))
    main = flow("""
        steps:
          - {name: big, run: head -c 300000 /dev/zero | tr '\\0' x}
          - run: "true"
          - {dispatcher: <lambda>, config: {text: "${{ steps.big }}"}}
    """)
    assert main() == 300_000


def test_config_takes_the_types_that_the_dispatcher_asks_for(app, flow):
    seen = []

    @app.step
    def take(
        text: str,
        texts: list[str],
        day: datetime.date,
        price: decimal.Decimal,
        flag: bool,
        share: float,
        **unhinted,
    ) -> datetime.date:
        seen.extend([text, texts, day, str(price), flag, share, unhinted])
        return day

    main = flow("""
        steps:
          - dispatcher: take
            config: {text: True, texts: [1, 3.10], day: 2027-01-02, price: 3.10, flag: no,
                     share: 0.50, a: 500, b: 0.5, c: 3.10, d: "500", e: False, f: , g: "$${{ x }}"}
    """)
    assert main() == "2027-01-02"
    rest = {"a": 500, "b": 0.5, "c": "3.10", "d": "500", "e": False, "f": None, "g": "${{ x }}"}
    assert seen == ["True", ["1", "3.10"], datetime.date(2027, 1, 2), "3.10", False, 0.5, rest]


def test_references_reach_into_outputs_and_children_get_typed_parameters(app, flow):
    @app.flow
    def double(number: int, label: str) -> dict:
        return {label: number * 2}

    main = flow(
        """
        steps:
          - name: list
            run: "echo '{\\"rows\\": [20, 21]}'"
          - {name: python, flow: double, params: {number: "${{ steps.list.rows.1 }}", label: 7}}
          - {name: yaml, flow: child, queue: other, params: {text: "${{ steps.python.7 }}"}}
        result: {both: ["${{ steps.python }}", "${{ steps.yaml }}"]}
        """,
        child="params: {text: }\nsteps: [{run: 'echo got $text'}]",
    )
    assert main() == {"both": [{"7": 42}, "got 42"]}
    child = app.runs("child")[0].info()
    assert (child["parent_id"], child["queue"]) == (app.runs("main")[0].id, "other")


def test_a_reference_to_nothing_fails_the_run_and_names_the_step(flow):
    main = flow("""
        steps:
          - {name: list, run: "echo '[]'"}
          - {name: use, run: "true", env: {X: "${{ steps.list.0 }}"}}
    """)
    with pytest.raises(giveway.RunFailed, match=r"Step 'use': steps\.list\.0: list has nothing"):
        main()


def test_after_overlaps_steps_and_a_plain_step_waits_for_all_above(flow):
    main = flow("""
        timeout: 60
        steps:
          - {name: a, run: 'touch a; until [ -f b ]; do sleep 0.01; done; sleep 0.05; echo 1'}
          - {name: c, after: b, run: echo 3}
          - {name: b, after: [], run: 'touch b; until [ -f a ]; do sleep 0.01; done; echo 2'}
          - run: echo "$GIVEWAY_OUTPUT_A$GIVEWAY_OUTPUT_B$GIVEWAY_OUTPUT_C"
    """)
    assert main() == "123"


def test_a_failed_step_ends_those_beside_it_and_a_retry_keeps_what_was_done(app, flow, folder):
    main = flow("""
        steps:
          - {name: once, run: echo x >> count}
          - {name: long, after: once, run: 'touch going; [ -f fixed ] || sleep 600'}
          - {name: bad, after: once, run: 'until [ -f going ]; do sleep 0.01; done; [ -f fixed ]'}
          - run: cat count
    """)
    with app.worker():
        run = main.start()
        with pytest.raises(giveway.RunFailed, match="exit status 1"):
            run.result()
        assert "asyncio" not in run.info()["error"]
        (folder / "fixed").touch()
        assert run.retry().result() == "x"


def test_a_stop_ends_overlapping_steps(app, flow, folder):
    main = flow("""
        steps:
          - {run: touch going; sleep 600}
          - {after: [], ask: Well?}
          - run: touch beyond
    """)
    with app.worker():
        run = main.start()
        until((folder / "going").exists)
        run.stop()
        reaches(run, "stopped")
    assert not (folder / "beyond").exists()


@pytest.mark.parametrize("overlap", ["", ", after: []"])
def test_no_stops_the_run_and_a_retry_asks_again(app, flow, folder, overlap):
    main = flow(
        "params: {what: it}\nsteps:\n"
        f"- {{ask: 'Publish ${{{{ params.what }}}}?'{overlap}}}\n- run: touch published"
    )
    with app.worker():
        run = main.start()
        assert question(run)["question"] == "Publish it?"
        run.answer(False)
        reaches(run, "stopped")
        assert 'the answer "no"' in run.info()["stop_reason"]
        question(run.retry())
        assert not (folder / "published").exists()
        run.answer(True)
        run.result()
    assert (folder / "published").exists()


def test_a_typed_answer_is_an_output(app, flow):
    main = flow("""
        steps:
          - {name: count, ask: "How many?", type: integer}
          - run: echo "$GIVEWAY_OUTPUT_COUNT"
    """)
    with app.worker():
        run = main.start()
        question(run)
        with pytest.raises(giveway.InvalidInput):
            run.answer("many")
        run.answer(0)
        assert run.result() == "0"


def test_blockers_and_a_plans_steps_run_on_the_lent_slot(app, flow, folder):
    @app.step
    def uncover() -> None:
        if task := giveway.current().task:
            app.tasks.create("blocker", "note", {"word": "blocker"}, blocks=[task])

    main = flow(
        "queue: q\nsteps: [dispatcher: uncover, wait: blockers, run_steps: true, run: cat log]",
        note="queue: q\nparams: {word: }\nsteps: [{run: echo $word >> log}]",
    )
    (folder / "log").touch()
    with app.worker():
        assert main.start().result() == ""
        plan = app.tasks.create("plan", main)
        app.tasks.create("step", "note", {"word": "step"}, parent=plan)
        assert plan.dispatch().result() == "blocker\nstep"


def test_a_mapping_replaces_dispatchers_and_commands_and_is_checked_first(app, flow):
    @app.step
    def csv_import(shop: str, batch: int, delimiter: str) -> str:
        return f"csv {shop} {batch}{delimiter}"

    @app.step
    async def api_import(shop: str, batch: int) -> str:
        return f"api {shop} {batch}"

    main = flow("""
        steps:
          - {name: export, run: echo shell, timeout: 1m}
          - {name: load, dispatcher: csv_import, config: {shop: a, batch: 500, delimiter: ;}}
          - {name: nap, sleep: 0}
        result: ["${{ steps.export }}", "${{ steps.load }}"]
    """)
    api = {"dispatcher": "api_import", "config": {"batch": 50}}
    with pytest.raises(giveway.InvalidInput, match="export: Expected a value for shop"):
        main.options(jdm={"export": api}).start()
    with pytest.raises(giveway.InvalidInput, match="no step named 'nap'"):
        main.options(jdm={"nap": api}).start()
    assert app.runs() == []
    both = {"load": api, "export": {**api, "config": {"shop": "${{ x }}", "batch": 1}}}
    with app.worker():
        assert main.options(jdm=both).start().result() == ["api ${{ x }} 1", "api a 50"]
        assert main.start().result() == ["shell", "csv a 500;"]
        assert main.options(jdm={"load": api}, keep_jdm=True).start().result()[1] == "api a 50"
        assert main.start().result() == ["shell", "api a 50"]


def test_a_secret_reaches_commands_and_nothing_that_is_stored(app, flow, monkeypatch):
    main = flow("""
        secrets: [YAML_TOKEN]
        steps: [{run: 'echo "${#YAML_TOKEN} $YAML_TOKEN"'}]
    """)
    with app.worker():
        with pytest.raises(giveway.RunFailed, match="'YAML_TOKEN' is not set"):
            main.start().result()
        monkeypatch.setenv("YAML_TOKEN", "f00d-beef-cafe")
        run = main.start()
        assert run.result() == "14 ***"
    assert "f00d" not in json.dumps([run.info(), run.steps(), run.logs()])


@pytest.mark.on()
def test_a_run_keeps_the_definition_that_it_began_with(app, flow, folder):
    main = flow("""
        params: {shop: old, gone: 1}
        steps:
          - {name: one, run: echo old one >> log}
          - ask: Go on?
          - {name: two, run: 'echo "old two $shop $gone" >> log; cat log'}
    """)
    with app.worker():
        run = main.start(gone=2)
        question(run)
    queued = main.start()
    flow("""
        params: {shop: new}
        steps:
          - {name: two, after: [], run: echo "new two $shop"}
    """)
    with app.worker():
        run.answer(True)
        assert run.result() == "old one\nold two old 2"
        assert queued.result() == "new two new"
        assert run.retry(from_step="two").result().endswith("old two old 2\nold two old 2")
        with pytest.raises(giveway.RunFailed, match="no parameter named 'gone'"):
            run.retry(fresh=True).result()


def test_a_finished_step_no_longer_needs_its_dispatcher(app, flow):
    app.step(name="before")(lambda size: size + 1)
    app.step(name="later")(lambda: None)
    main = flow("""
        steps:
          - {name: a, dispatcher: before, config: {size: 1}}
          - ask: Go on?
          - {name: b, run: 'echo "$GIVEWAY_OUTPUT_A"'}
          - {name: c, dispatcher: later}
    """)
    with app.worker():
        run = main.start()
        question(run)
    app.steps.clear()
    flow("steps: [run: 'true']")
    with app.worker():
        run.answer(True)
        with pytest.raises(giveway.RunFailed, match="Step 'c': There is no dispatcher named"):
            run.result()
    assert [step["status"] for step in run.steps() if step["name"] == "b#1"] == ["done"]


def test_a_dispatcher_may_run_in_a_process(app, flow):
    app.step(name="pid", on="process")(lambda plus: os.getpid() + plus)
    assert flow("steps: [{dispatcher: pid, config: {plus: 0}}]")() not in (None, os.getpid())
