"""A run's results go by its own secrets. Logs hide all of them, and giveway's own credentials."""

import os
from urllib.parse import urlsplit

import pytest
from support.server import Server

import giveway

FLOWS = """
    import os, subprocess
    from concurrent.futures import ThreadPoolExecutor
    import giveway

    app = giveway.App()
    AT_IMPORT = giveway.secret("AT_IMPORT")

    @app.step(on="process")
    def in_a_process(is_secret: bool) -> str:
        return giveway.secret("WORD") if is_secret else "walnut"

    @app.flow
    def plain() -> list:
        print("a walnut")
        return [os.getpid(), "walnut", giveway.sh("echo walnut"), in_a_process(False)]

    @app.flow
    def leak(how: str) -> str:
        if how == "process":
            return in_a_process(True)
        if how == "thread":
            return ThreadPoolExecutor().submit(giveway.secret, "WORD").result()
        return AT_IMPORT if how == "import" else giveway.secret("WORD")

    @app.flow
    def environment() -> str:
        print(os.environ["GIVEWAY_DB"])
        subprocess.run(["cat", "settings"])
        giveway.sh("cat settings")
        return giveway.sh("env | grep GIVEWAY_DB")
"""


@pytest.fixture
def served(site):
    site.env |= {"WORD": "walnut", "AT_IMPORT": "read-at-import"}
    site.write("flows.py", FLOWS)
    return site


def test_no_result_depends_on_the_runs_that_a_runner_has_had(served):
    served.spawn("worker", "--max-runners", 1)
    first = served.start("plain").result()
    assert first[1:] == ["walnut"] * 3
    for how in ("flow", "flow", "process", "process", "thread", "import"):
        with pytest.raises(giveway.RunFailed, match="would put the secret"):
            served.start("leak", how=how).result()
    again = served.start("plain")
    assert again.result() == first
    assert again.logs()[0]["text"] == "a ***"


def test_a_replay_fits_after_another_run_has_read_a_word_as_a_secret(app, monkeypatch):
    word = os.urandom(5).hex()
    monkeypatch.setenv("WORD", word)

    class Order:
        def __init__(self):
            self.shop = word

    @app.flow
    def reader():
        giveway.secret("WORD")

    @app.flow(retries=1, backoff=0)
    def job() -> str:
        app.step(name="book")(lambda order: None)(Order())
        output = giveway.sh('echo "$SHOP"', {"SHOP": word})
        reader()
        assert giveway.current().attempt > 1
        return output

    assert job() == word


@pytest.mark.on("postgres")
def test_the_databases_password_and_the_token_are_masked(served):
    password, token = urlsplit(served.db).password, "the-servers-own-token"
    served.write("settings", f"{password} and {token}\n")
    server = Server(served, token=token)
    server.api.close()
    run = served.start("environment")
    hidden = served.db.replace(password, "***")
    assert run.result() == f"GIVEWAY_DB={hidden}"
    lines = [line["text"] for line in run.logs()]
    assert lines == [hidden, "*** and ***", "*** and ***", f"GIVEWAY_DB={hidden}"]
    assert password not in server.log and token not in server.log


def test_a_password_that_is_a_word_is_masked_only_as_a_password(site):
    site.env |= {"PGPASSWORD": "test", "GIVEWAY_TOKEN": "a-token-of-this-program"}
    program = """if True:
        import os, giveway
        app = giveway.App()

        @app.flow
        def job() -> str:
            print("a test of", os.environ["GIVEWAY_TOKEN"])
            return giveway.sh("echo test; env | grep PGPASSWORD")

        assert job() == "test\\n***"
    """
    assert site.python("-c", program).wait() == 0
    lines = [line["text"] for line in site.app.run(1).logs()]
    assert lines == ["a test of ***", "test", "***"]
