"""A command's output is whole or an error to use, and a script ends at a line that fails."""

import json
from contextlib import nullcontext

import pytest
from support.waiting import reaches

import giveway

BINARY = "printf 'ok \\377'"
NOT_TEXT = "cannot be used: it is not UTF-8 text at byte 3"


def test_a_million_lines_come_back_whole(app):
    @app.flow
    def count() -> bool:
        return giveway.sh("seq 1 1000000").split("\n") == [str(n) for n in range(1, 1_000_001)]

    assert count()


@pytest.mark.parametrize(
    "use",
    [
        str,
        len,
        bool,
        int,
        list,
        hash,
        "{}".format,
        lambda output: output.strip(),
        lambda output: output == "",
        lambda output: output != "",
        lambda output: "ok" in output,
        lambda output: "> " + output,
        lambda output: output[:2],
    ],
)
def test_any_use_of_output_that_is_not_text_is_an_error(use):
    output = giveway.sh(BINARY)
    with pytest.raises(giveway.InvalidInput, match=NOT_TEXT):
        use(output)


def test_it_is_no_text_for_c_code_either():
    with pytest.raises(TypeError, match="UnusableOutput"):
        json.loads(giveway.sh(BINARY))


@pytest.mark.parametrize("use", ["argument", "result", "typed result", "variable", "parameter"])
def test_passing_it_on_fails_the_run_with_the_cause(app, use):
    child = app.flow(name="child")(lambda text: None)

    @app.step
    def typed() -> str:
        return giveway.sh(BINARY)

    uses = {
        "argument": app.step(name="use")(lambda text: text.strip()),
        "result": lambda output: {"output": output},
        "typed result": lambda output: typed(),
        "variable": lambda output: giveway.sh("true", {"TEXT": output}),
        "parameter": child.start,
    }
    with pytest.raises(giveway.RunFailed, match=f"{NOT_TEXT}|too large or binary output"):
        app.flow(name="job")(lambda: uses[use](giveway.sh(BINARY)))()


@pytest.mark.on()
@pytest.mark.parametrize(
    ("command", "cause"),
    [(BINARY, NOT_TEXT), ("head -c 12000000 /dev/zero", "the limit is 64 MiB")],
    ids=["bytes", "escapes"],
)
def test_the_command_succeeds_once_and_a_replay_cannot_use_it_either(app, command, cause):
    @app.flow
    def job():
        output = giveway.sh(command)
        giveway.ask("Go on?")
        return output.upper()

    with app.worker():
        reaches(run := job.start(), "needs_you")
    run.answer(True)
    with app.worker(), pytest.raises(giveway.RunFailed, match=cause):
        run.result()
    assert [step["status"] for step in run.steps()] == ["done", "done"]


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ("true\nfalse\ntouch merged", True),
        ("false || true\nif false; then :; fi\ntouch merged", False),
        ("set +e\nfalse\ntouch merged", False),
        ("false; touch merged\n", False),
    ],
)
def test_text_of_several_lines_ends_at_one_that_fails(tmp_path, text, fails):
    with pytest.raises(giveway.ShellFailed) if fails else nullcontext():
        giveway.sh(text, cwd=tmp_path)
    assert (tmp_path / "merged").exists() != fails
