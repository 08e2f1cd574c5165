import base64
import itertools
import json
import logging
import os
import random
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

import giveway
from giveway.common import secrets
from giveway.operations.client import Client


@pytest.fixture
def token(monkeypatch):
    """A process never forgets a secret, so each test has its own."""
    value = f"s3cr3t-{os.urandom(8).hex()}"
    monkeypatch.setenv("ERP_TOKEN", value)
    return value


def stored(db):
    """Every byte of the database, its WAL included; on PostgreSQL, every row."""
    if db.startswith("postgresql://"):
        with closing(Client(db)) as client, client.reading() as sql:
            tables = sql.rows(
                "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()"
            )
            return repr([sql.rows(f"SELECT t::text FROM {table} t") for (table,) in tables])
    files = [file for file in Path(db).parent.glob(f"{Path(db).name}*") if file.is_file()]
    return b"".join(file.read_bytes() for file in files).decode(errors="replace")


@pytest.mark.parametrize(("value", "state"), [(None, "not set"), ("", "empty")])
def test_a_missing_secret_is_named(monkeypatch, value, state):
    if value is not None:
        monkeypatch.setenv("ERP_TOKEN", value)
    with pytest.raises(giveway.NotFound, match=f"'ERP_TOKEN' is {state}"):
        giveway.secret("ERP_TOKEN")


@pytest.mark.parametrize("on", ["thread", "process"])
def test_a_secret_is_masked_in_logs_output_and_errors(app, db, token, log_of, capsys, caplog, on):
    @app.step(on=on, retries=1, backoff=0)
    def leak() -> None:
        value = giveway.secret("ERP_TOKEN")
        print("printed", value)
        for character in value + "\n":
            print(character, end="", flush=True)
        logging.getLogger("erp").warning("logged %s", value)
        giveway.sh('echo "shell $ERP_TOKEN" >&2')
        error = ValueError("refused", value, {value: 1})
        error.url = f"https://erp.example/?key={value}"
        raise error from KeyError("x" * 9995 + value + "x" * 20_000)

    @app.flow
    def job():
        leak()

    with app.worker():
        run = job.start()
        with pytest.raises(giveway.RunFailed, match=r"'refused', '\*\*\*'"):
            run.result()
        assert "refused" in stored(db)
        assert token[:12] not in stored(db)
    assert {text for _, text in log_of(run)} == {"printed ***", "***", "logged ***", "shell ***"}
    echoed = "".join(capsys.readouterr()) + caplog.text
    assert "printed ***" in echoed
    assert token not in echoed


def test_shell_output_is_masked_and_a_rotated_secret_still_replays(app, db, token, monkeypatch):
    outputs = []

    @app.flow(retries=1)
    def job():
        value = giveway.secret("ERP_TOKEN")
        halves = {"A": value[:9], "B": value[9:]}
        outputs.append(giveway.sh('echo "<$KEY>"', {"KEY": value}))
        if giveway.current().attempt == 1:
            outputs.append(giveway.sh('printf %s "$A"; sleep 0.06; echo "$B"', halves, name="two"))
            monkeypatch.setenv("ERP_TOKEN", token + "-rotated")
            raise giveway.Retry
        giveway.sh(f"echo {value} >&2; false", name="last")

    with app.worker():
        with pytest.raises(giveway.RunFailed, match=r"`echo \*\*\* >&2; false` .* 1: \*\*\*"):
            job()
        assert token[:9] not in stored(db)
    assert outputs == ["<***>", "***", "<***>"]


def test_a_secret_of_many_lines_is_masked_whole_and_line_by_line(app, db, monkeypatch, log_of):
    line = os.urandom(16).hex()
    monkeypatch.setenv("KEY", f"{{\n q7\n {line}\n}}\n")

    @app.flow
    def job():
        for part in giveway.secret("KEY").splitlines():
            print(part)
        giveway.sh('echo "$KEY" | sed -n 3p')

    with app.worker():
        run = job.start()
        run.result()
        assert line not in stored(db)
    assert [text for _, text in log_of(run)] == ["***", " ***"]


def test_nothing_that_holds_a_secret_is_stored(app, db, token):
    @app.step
    def give(as_bytes: bool) -> dict | bytes:
        value = giveway.secret("ERP_TOKEN")
        return b"x" + value.encode() if as_bytes else {"headers": [f"Bearer {value}"]}

    @app.step
    def misfit() -> int:
        return giveway.secret("ERP_TOKEN") + " is far too long to be shown whole"

    @app.flow
    def child(text: str = ""):
        pass

    @app.step
    def start_from_a_step(value: str):
        app.tasks.create(value)

    leaks = {
        "step result": lambda value: give(False),
        "bytes": lambda value: give(True),
        "flow result": lambda value: value,
        "parameter": child.start,
        "option": lambda value: child.options(idempotency_key=value).start(),
        "question": lambda value: giveway.ask(f"Use {value}?"),
        "details": lambda value: giveway.ask("Go?", details=value),
        "task": lambda value: app.tasks.create(f"Rotate {value}"),
        "task of a step": start_from_a_step,
    }

    @app.flow
    def job(leak: str):
        return leaks.get(leak, lambda _: misfit())(giveway.secret("ERP_TOKEN"))

    with app.worker():
        for leak in leaks:
            with pytest.raises(giveway.RunFailed, match="secret 'ERP_TOKEN' into the database"):
                job(leak)
        with pytest.raises(giveway.RunFailed, match="valid integer"):
            job("misfit")
        assert token[:10] not in stored(db)


def test_usual_encodings_of_a_secret_are_masked_too(monkeypatch):
    monkeypatch.setenv("PASSWORD", "pä ss/\\w'\"ord-" + os.urandom(4).hex())
    value = giveway.secret("PASSWORD")
    assert secrets.mask(json.dumps(value)) == '"***"'
    assert secrets.mask(repr(value)) == "'***'"
    assert secrets.mask(quote(value, safe="")) == "***"
    for user in ("a", "ab", "abc"):
        header = base64.b64encode(f"{user}:{value}".encode()).decode()
        assert len(secrets.mask(header)) <= len("YWJjOnDD***xyz=")


def test_masking_is_the_same_however_the_text_is_split(token):
    giveway.secret("ERP_TOKEN")
    dice = random.Random(4)
    for _ in range(300):
        text = "".join(dice.choices([token, token[:5], token[:-1], "s", "\n", "~"], k=8)) + "~"
        cuts = [0, *sorted(dice.sample(range(len(text)), 6)), len(text)]
        masker = secrets.Masker()
        pieces = [masker.feed(text[a:b]) for a, b in itertools.pairwise(cuts)]
        assert "".join(pieces) + masker.finish() == text.replace(token, "***")


def test_a_flush_between_two_halves_does_not_give_a_secret_away(token):
    giveway.secret("ERP_TOKEN")
    masker = secrets.Masker()
    assert (
        masker.feed(f"a {token[:2]}") + masker.flush() + masker.feed(f"{token[2:]}~") == "a s3***~"
    )
