"""Starting a flow, and what a wrong start is told."""

import json

import pytest


@pytest.mark.parametrize("command", ["start", "flow:start"])
def test_a_start_is_queued_and_says_that_no_worker_is_alive(cli, flows, site, command):
    done = cli(command, "echo", "text=007", "times=2", "--json")
    run = json.loads(done.stdout)
    assert run == site.app.run(1).info()
    assert (run["status"], run["params"]) == ("queued", {"text": "007", "times": 2})
    assert run["queued_by_text"].endswith("(CLI)")
    assert "No worker is alive" in done.stderr


def test_options_reach_the_run(cli, flows):
    options = ["--queue", "side", "--priority", "-3", "--delay", "10m", "--by", "the night shift"]
    run = cli.json("start", "echo", *options, "--idempotency-key", "once")
    assert (run["queue"], run["priority"]) == ("side", -3)
    assert run["queued_by_text"] == "the night shift"
    assert run["not_before"] > run["created_at"]
    assert cli.json("start", "echo", "--idempotency-key", "once")["id"] == run["id"]


def test_a_mapping_is_checked_and_stored(cli, flows, site):
    mapping = {"speak": {"dispatcher": "speak"}}
    site.write("good.json", json.dumps(mapping))
    site.write("bad.json", json.dumps({"speak": {"dispatcher": "speek"}}))
    run = cli.json("start", "echo", "--jdm", "good.json", "--keep-jdm")
    assert run["jdm_info"]["speak"]["dispatcher"] == "speak"
    assert "Did you mean 'speak'?" in cli("start", "echo", "--jdm", "bad.json", expect=2).stderr


@pytest.mark.parametrize("text", ["", " ", "a=b", "-x", '"x"', "null", "[1]", "$HOME\n\r\t", "é☃"])
def test_text_is_stored_as_it_was_typed(cli, flows, text):
    assert cli.json("start", "echo", f"text={text}")["params"] == {"text": text}


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["eho"], 1, "There is no flow named 'eho'. Did you mean 'echo'?"),
        (["echo", "times=often"], 2, "times: Input should be a valid integer"),
        (["echo", "txt=a"], 2, "Did you mean 'text'?"),
        (["relay"], 2, "text: Field required"),
        (["echo", "hello"], 2, "name=value, not 'hello'"),
        (["echo", "text=a", "text=b"], 2, "'text' is given twice"),
        (["echo", "text=\udcff"], 2, "The parameters of flow 'echo'"),
        (["echo", "--delay", "soon"], 2, "--delay"),
        (["echo", "--priority", "9" * 30], 2, "priority must be a whole number"),
        (["echo", "--keep-jdm"], 2, "give --jdm FILE too"),
        (["echo", "--jdm", "missing.json"], 2, "missing.json cannot be read"),
    ],
)
def test_a_wrong_start_names_the_cause_and_makes_nothing(cli, flows, words, status, message):
    assert message in cli("start", *words, "--db", "new.db", expect=status).stderr
    assert not list(flows.parent.glob("new.db*"))


def test_a_file_that_does_not_import_is_named_and_holds_up_no_other(cli, flows, site):
    site.write("flows/nightly.py", "import giveway\nimport no_such_module\n")
    cause = "nightly.py does not load: line 2: ModuleNotFoundError"
    assert cause in cli("start", "nightly", expect=1).stderr
    done = cli("start", "echo")
    assert cause in done.stderr
    assert "Run 1 (echo) is queued" in done.stdout


@pytest.mark.parametrize("words", [["start", "echo"], ["runs"], ["flows"], ["retry", 1, 2]])
def test_a_file_that_is_no_database_is_left_as_it_is(cli, flows, site, words):
    notes = site.write("notes.txt", "Some notes, long enough to have a header. " * 10)
    before = notes.read_bytes()
    assert "is not a giveway database" in cli(*words, "--db", notes, expect=1).stderr
    assert notes.read_bytes() == before


def test_a_flow_in_two_projects_needs_one_named(cli, site):
    for project in ("east", "west"):
        site.write(
            f"flows/{project}.py",
            f"""
            import giveway
            app = giveway.App(project="{project}")
            @app.flow
            def sync(): pass
            """,
        )
    assert "(east, west). Choose one with --project" in cli("start", "sync", expect=2).stderr
    assert cli.json("start", "sync", "--project", "west")["project"] == "west"
    assert "--project" in cli("stop", "sync", expect=2).stderr
    assert "--project" in cli("slots", "sync", 2, expect=2).stderr
    assert "1 queued" in cli("stop", "sync", "--project", "west").stdout


def test_what_a_flow_file_has_opened_is_closed_as_the_command_ends(site):
    site.write(
        "flows.py",
        """
        import tempfile

        import giveway

        app = giveway.App()
        scratch = tempfile.NamedTemporaryFile(dir=".", suffix=".scratch")
        notes = open("notes", "w")
        notes.write("loaded")

        @app.flow
        def idle(): ...
        """,
    )
    site.cli("start", "idle")
    assert (site.folder / "notes").read_text() == "loaded"
    assert list(site.folder.glob("*.scratch")) == []
