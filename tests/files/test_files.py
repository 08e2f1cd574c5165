import hashlib
import io
import os
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import giveway
from giveway import File
from giveway.testing import Harness


@dataclass
class Export:
    shop: str
    file: File


class Report(pydantic.BaseModel):
    pages: list[File]
    cover: File | str


def texts(run):
    return {file.name: file.read_text() for file in run.files()}


A, B = File(b"first", "a.txt"), File(io.BytesIO(b"second"), "in/b.txt")


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (File, A),
        (File | None, None),
        (dict[str, list[File]], {"x": [A, B]}),
        (Export, Export("acme", B)),
        (Report, Report(pages=[A, B], cover="none")),
        (tuple[File, int], (A, 1)),
    ],
)
def test_a_file_comes_back_equal_with_and_without_a_hint(app, working, hint, value):
    @app.flow
    def hinted(given: hint) -> hint:
        return given

    @app.flow
    def unhinted(given):
        return given

    for flow in (hinted, unhinted):
        run = flow.start(value)
        assert run.result(30) == value
        assert texts(run).items() <= {"a.txt": "first", "in/b.txt": "second"}.items()
        assert bool(run.files()) == (value is not None)


def test_a_file_can_be_an_answer(app):
    @app.flow
    def sign():
        return giveway.ask("The signed copy?", File).read_text()

    with Harness(app) as harness:
        run = sign.start()
        harness.run_until_idle()
        with pytest.raises(giveway.InvalidInput, match='not of type "object"'):
            run.answer("a.txt")
        run.answer(A)
        assert run.result() == "first"


def test_a_file_outlasts_its_source_and_a_restart_and_no_step_can_change_it(app):
    made, paths = [], []

    @app.step
    def make() -> File:
        with tempfile.TemporaryDirectory() as folder:
            made.append(path := Path(folder, "orders.csv"))
            path.write_bytes(b"x" * 3_000_000)
            return File(path)

    @app.step
    def spoil(file):
        paths.append(file.path)
        assert Path(file).stat().st_size == file.size
        file.path.write_text("spoilt")
        with pytest.raises(giveway.InvalidInput, match="never changes"):
            file.open("wb")

    @app.flow
    def job():
        spoil(file := make())
        giveway.current().attach(b"early", "note.txt")
        giveway.sh('printf late > "$GIVEWAY_ARTIFACTS_DIR/note.txt"')
        size = giveway.sh('wc -c < "$IN"', {"IN": file}), giveway.sh(["basename", file])
        giveway.sleep(60)
        with pytest.raises(giveway.GivewayError, match="only a step"):
            os.fspath(file)
        with file.open("r") as stream:
            return stream.read(3), file.sha256, size

    with Harness(app) as harness:
        run = job.start()
        harness.restart()
        sha256 = hashlib.sha256(b"x" * 3_000_000).hexdigest()
        assert run.result() == ("xxx", sha256, ("3000000", "orders.csv"))
        assert run.file("note.txt").read_text() == "late"
    assert len(made) == 1
    assert [(path.name, path.exists()) for path in paths] == [("orders.csv", False)]


def test_a_content_is_stored_once_and_privately(app, contents, tmp_path):
    @app.flow
    def take(file: File) -> None: ...

    (source := tmp_path / "big").write_bytes(b"y" * 100_000)
    take.start_many([{"file": File(source, name)} for name in "abc"])
    [stored] = contents()
    assert stat.S_IMODE(stored.parent.parent.stat().st_mode) == 0o700

    source.write_bytes(b"z" * 100_000)
    stale = File(source)
    source.write_bytes(b"changed")
    with pytest.raises(giveway.InvalidInput, match="has changed since"):
        take.start(stale)
    assert (contents(), len(app.runs())) == ([stored], 3)


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a\\b", "a\nb", "", ".", "x" * 300])
def test_a_name_cannot_leave_a_folder(name):
    with pytest.raises(giveway.InvalidInput, match="file's name"):
        File(b"", name)


def test_saving_follows_no_link_and_overwrites_nothing(tmp_path):
    (target := tmp_path / "target").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (target / "in").symlink_to(outside)
    with pytest.raises(giveway.Refused, match="symbolic link"):
        B.save(target)
    assert A.save(target).read_text() == "first"
    with pytest.raises(giveway.Refused, match="exists already"):
        File(b"other", "a.txt").save(target)
    assert (list(outside.iterdir()), (target / "a.txt").read_text()) == ([], "first")


def test_what_a_command_leaves_is_attached_even_if_it_fails(app, working, tmp_path, monkeypatch):
    (tmp_path / "private.txt").write_text("private")
    monkeypatch.setenv("SHOP_KEY", "open-sesame-42")
    script = f"""
        cd "$GIVEWAY_ARTIFACTS_DIR"
        mkdir reports; printf ok > reports/unit.xml; printf odd > "$(printf 'a\\033b')"
        ln -s {tmp_path}/private.txt link; ln -s {tmp_path} folder; mkfifo pipe
        env > env.txt
        exit 3
    """

    @app.flow
    async def build():
        giveway.secret("SHOP_KEY")
        assert await giveway.ash('ls -A "$GIVEWAY_ARTIFACTS_DIR"') == ""
        await giveway.ash(script)

    run = build.start()
    with pytest.raises(giveway.RunFailed, match="exit status 3"):
        run.result(30)
    assert texts(run) == {"a_b": "odd", "reports/unit.xml": "ok"}
    skipped = [line["text"].split()[0] for line in run.logs() if "not attached" in line["text"]]
    assert skipped == ["env.txt", "folder", "link", "pipe"]


def test_files_work_in_a_process_step(app, working):
    @app.step(on="process")
    def shout(file):
        giveway.current().attach(file.path, "input.txt")
        return {"loud": giveway.File(file.read_bytes().upper(), "a.txt")}

    @app.flow
    def job(file):
        return shout(file)["loud"].read_text()

    run = job.start(A)
    assert run.result(60) == "FIRST"
    other = f"a-{hashlib.sha256(b'FIRST').hexdigest()[:12]}.txt"
    assert texts(run) == {"input.txt": "first", "a.txt": "first", other: "FIRST"}


def test_a_yaml_flow_passes_a_file_between_dispatchers(app, working, tmp_path):
    @app.step
    def fetch() -> File:
        return File(b"rows", "rows.txt")

    @app.step
    def load(file: File) -> str:
        return file.read_text()

    (path := tmp_path / "sync.yaml").write_text(
        "steps:\n- {name: get, dispatcher: fetch}\n"
        "- {dispatcher: load, config: {file: '${{ steps.get }}'}}"
    )
    [flow] = app.load(path)
    assert flow.start().result(30) == "rows"


def test_a_store_at_a_url_is_used_and_its_credentials_are_not_shown(app, working, db, monkeypatch):
    @app.step
    def make():
        return File(b"far away")

    @app.flow
    def job():
        return make().read_text(), giveway.sh("echo $GIVEWAY_ARTIFACT_STORE")

    monkeypatch.setenv("GIVEWAY_ARTIFACT_STORE", "memory://files")
    assert job() == ("far away", "memory://files")
    assert not Path(f"{db}-files").exists()

    monkeypatch.setenv("GIVEWAY_ARTIFACT_STORE", "unheard-of://key:very/secret@bucket")
    with pytest.raises(giveway.RunFailed, match=r"file store at .* cannot be used") as raised:
        job()
    assert "very/secret" not in str(app.run(raised.value.run_id).info())
    assert giveway.common.secrets.mask(os.environ["GIVEWAY_ARTIFACT_STORE"]).endswith("***@bucket")


@pytest.mark.on("postgres")
def test_postgresql_needs_a_store(app):
    @app.flow
    def take(file: File) -> None: ...

    with pytest.raises(giveway.InvalidInput, match=r"Set \$GIVEWAY_ARTIFACT_STORE"):
        take.start(A)
    assert app.runs() == []
