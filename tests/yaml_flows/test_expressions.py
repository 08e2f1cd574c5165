import json
import subprocess
import sys

import pytest

import giveway
from giveway.yaml_flows import evaluator

PARAMS = """
params:
  count: "10"
  none: {type: any, default: null}
  data: {type: object, default: {items: [1, 2], keys: k, a-b: 3, "a b": 4, __class__: c}}
  json: '{"rows": [7, 8]}'
"""
VALUES = {
    "params.count == 10 && params.count > 9 && params.count > '9'": True,
    "params.count == '10.0' || !true": False,
    "'3.10' == '3.1'": False,
    "params.count != null and params.none == null": True,
    "params.none or 'it''s'": "it's",
    'params.none && params.data.nothing || "}}\\n"': "}}\n",
    "not 'false' and not '0' and not '' and not [] and 'no'": "no",
    "'true' == true": True,
    "[params.data.items, params.data.keys, params.data.a-b]": [[1, 2], "k", 3],
    "params.data['a b'] == 4 and params.data.__class__": "c",
    "params.json.rows[-1] == params.json.rows.1": True,
    "fromJSON(params.json).rows[params.data.items.0]": 8,
    "params.count in [9, 10] and 'keys' in params.data and 'x' not in params.count": True,
    "'big' if length(params.data.items) >= 2 else 'small'": "big",
    "contains(params.data.items, '2') && startsWith(params.count, 1) && endsWith('ab', 'b')": True,
    "params.none.a.b": None,
    "task.title": None,
    "[run.id, run.flow, run.scheduled_for]": [1, "main", None],
}


def returning(*expressions):
    result = json.dumps([f"${{{{ {text} }}}}" for text in expressions])
    return f"{PARAMS}steps: [sleep: 0]\nresult: {result}"


def test_what_expressions_mean(flow):
    assert dict(zip(VALUES, flow(returning(*VALUES))(), strict=True)) == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9 ** 9 ** 9", "no arithmetic"),
        ("'a' * 999999999", "no arithmetic"),
        ("'a' ~ 'b'", "side by side"),
        ("params.count | attr('__class__')", "no filters"),
        ("range(9)", "no function named 'range'"),
        ("lipsum", "nothing named 'lipsum'"),
        ("self", "nothing named 'self'"),
        ("params.count is defined", "nothing named 'is'"),
        ("params.count[1:]", "':' has no meaning"),
        ("params.count = 1", "Compare with =="),
        ("params.count == big", "text in quotes"),
        ("params.data.keys()", "An operator is missing"),
        ("(1, 2)", "Write a list as"),
        ("length(1, 2)", "takes 1 argument"),
        ("1 if true", "a if condition else b"),
        ("1 == 'a' params.count", "params.count is out of place"),
        ("[1 2]", "a comma is missing"),
        ("1 ==", "missing at its end"),
        ("1 == (2", "missing at its end"),
        ('"' + '\\"' * 60_000, "1000 characters"),
        ("(" * 11 + "1" + ")" * 11, "10 levels"),
        ("!" * 151 + "1", "150 words"),
        (repr("x" * 1000), "1000 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_other_syntax_is_refused_when_the_file_is_read(load, text, message):
    (error,) = load(main=returning(text)).broken.values()
    assert error.startswith("line 7: ") and message in error


def test_python_is_out_of_reach_and_a_wrong_value_is_an_error(app, load):
    problems = {
        "params.count.__class__": "count has nothing at '__class__'",
        "(params.data).get": "has nothing at 'get'",
        "[1].append": "has nothing at 'append'",
        "(1 == 1).real": "has nothing at 'real'",
        "params.data.itmes == null": "has nothing at 'itmes'",
        "params.data < 1": "comes first",
    }
    loaded = load(**{f"f{n}": returning(text) for n, text in enumerate(problems)})
    with app.worker():
        for number, message in enumerate(problems.values()):
            with pytest.raises(giveway.RunFailed, match=message):
                loaded.flow(f"f{number}").start().result()


def test_an_expression_has_a_time_limit_that_continue_on_error_does_not_hide(flow, monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_SECONDS", -1)
    main = flow("steps: [{run: 'true', env: {A: '${{ 1 == 1 }}'}, continue_on_error: true}]")
    with pytest.raises(giveway.RunFailed, match=r"Step 'step-1': In `1 == 1`: It takes more than"):
        main()


def test_the_time_limit_ends_the_search_of_a_long_list(flow, monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_SECONDS", 0.01)
    main = flow("params: {all: {type: array}}\nsteps: [sleep: 0]\nresult: ${{ 'x' in params.all }}")
    with pytest.raises(giveway.RunFailed, match="It takes more than"):
        main(all=[0] * 50_000)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("cwd: ${{ steps.tree }}", "It is null, so the command has no `cwd`"),
        ("cwd: ./${{ steps.tree }}", "It is null, so the command has no `cwd`"),
        (r"""env: {A: '${{ "\ud800" }}'}""", "The variable A holds .* no program can be given"),
    ],
)
def test_a_command_does_not_run_with_a_value_that_it_cannot_use(flow, log, key, message):
    main = flow(f"""
        params: {{folder: {{default: null}}}}
        steps:
          - {{run: echo first >> log, cwd: "${{{{ params.folder }}}}"}}
          - {{name: tree, run: mktemp -d, if: false}}
          - run: echo second >> log
            {key}
    """)
    with pytest.raises(giveway.RunFailed, match=message):
        main()
    assert log() == ["first"]


def test_a_start_checks_expressions_without_importing_the_evaluator(site):
    site.write("flows/main.yaml", "steps:\n- run: a\n  if: 1 == 2")
    command = [sys.executable, "-X", "importtime", "-m", "giveway", "start", "main"]
    done = subprocess.run(command, cwd=site.folder, env=site.env, capture_output=True, text=True)
    assert done.returncode == 0 and "yaml_flows" in done.stderr and "jinja2" not in done.stderr
