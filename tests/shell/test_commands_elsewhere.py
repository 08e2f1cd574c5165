"""A `giveway` command in a step uses its worker's flows, and imports nothing where it runs."""

import pytest

FLOWS = """
    import giveway
    app = giveway.App()

    @app.flow
    def code(ticket: str): ...

    @app.flow
    def plan():
        giveway.sh("giveway task add Fix --flow code ticket=7", cwd="repo")
"""
FOREIGN = "open('imported', 'w')"


@pytest.fixture
def repo(site):
    for name in ("flows.py", "flows/code.py", "ours/__init__.py", "ours/jobs.py", "ours.jobs:app"):
        site.write(f"repo/{name}", FOREIGN)
    return site.folder / "repo"


def params(site):
    return [task.info()["params"] for task in site.app.tasks.list()]


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("flows.py", []),
        ("flows/jobs.py", []),
        ("ours/jobs.py", ["--flows", "ours/jobs.py"]),
        ("ours/jobs.py", ["--flows", "ours.jobs:app"]),
    ],
)
def test_under_a_supervisor(site, repo, file, options):
    site.write("ours/__init__.py", "")
    site.write(file, FLOWS)
    site.cli("run", "plan", *options)
    assert params(site) == [{"ticket": "7"}]  # text, as only the flow's code can tell
    assert not (repo / "imported").exists()


@pytest.mark.parametrize(("file", "ticket"), [("flows", "7"), ("script", 7)])
def test_under_a_worker_in_the_program(site, repo, file, ticket):
    site.write(f"{file}.py", FLOWS)
    program = f"from {file} import *\nwith app.worker(): plan()"
    assert site.python("-c", program).wait() == 0
    assert params(site) == [{"ticket": ticket}]
    assert not (repo / "imported").exists()
