"""Installs giveway outside the checkout, from a wheel and from a git URL, and uses each."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
LIMIT = 600  # seconds for any one command
# Nothing may lead back to the checkout, or to the developer's database.
ENV = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GIVEWAY_", "GIT_"))}


def run(*command, cwd, expect=0, prints=""):
    done = subprocess.run(command, cwd=cwd, env=ENV, capture_output=True, text=True, timeout=LIMIT)
    output = done.stdout + done.stderr
    if done.returncode != expect or prints not in output:
        sys.exit(
            f"`{' '.join(map(str, command))}` should end with {expect} and print {prints!r}. "
            f"It ended with {done.returncode}:\n{output}"
        )


def build(scratch):
    """The wheel, and the URL of a repository. Both come from the sdist, which checks that too."""
    run(sys.executable, "-m", "build", "--outdir", scratch, ROOT, cwd=scratch)
    repository = scratch / "repository"
    repository.mkdir()
    run("tar", "-xf", *scratch.glob("*.tar.gz"), "--strip-components=1", cwd=repository)
    (repository / "PKG-INFO").unlink()
    settings = ["user.name=giveway", "user.email=giveway@localhost", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *words, cwd=repository)
    return next(scratch.glob("*.whl")), f"git+{repository.as_uri()}"


def check(source, home):
    project, programs = home / "project", home / "venv/bin"
    project.mkdir(parents=True)
    run(sys.executable, "-m", "venv", "venv", cwd=home)
    run(programs / "pip", "install", "-c", ROOT / "constraints.txt", source, "pytest", cwd=home)
    giveway = programs / "giveway"
    run(giveway, "demo", cwd=home, prints="began on its slot")
    run(giveway, "mcp", cwd=home, expect=1, prints="needs the extra `mcp`")
    run(giveway, "init", cwd=project)
    run(programs / "pytest", cwd=project, prints="3 passed")
    run(giveway, "run", "nightly", cwd=project, prints="acme booked 3 orders")
    with subprocess.Popen(
        [giveway, "serve", "--port", "0"], cwd=project, env=ENV, stdout=subprocess.PIPE, text=True
    ) as server:
        watchdog = threading.Timer(LIMIT, server.kill)
        watchdog.start()
        try:
            if not (serving := re.match(r"Serving on (\S+)", server.stdout.readline())):
                sys.exit("`giveway serve` did not start.")
            check_pages(serving[1])
        finally:
            watchdog.cancel()
            server.terminate()


def check_pages(url):
    def get(path):
        with build_opener(ProxyHandler({})).open(urljoin(url, path), timeout=LIMIT) as answer:
            return answer.read()

    page = get("/signin").decode()
    linked = re.findall(r'(?:href|src)="([^"]*/static/[^"]+)"', page)
    if "<form" not in page or not linked:
        sys.exit(f"The sign-in page lacks its form or its static files:\n{page}")
    expected = {file.read_bytes() for file in (ROOT / "src/giveway/web/static").iterdir()}
    for path in linked:
        if get(path) not in expected:
            sys.exit(f"{path} is not the checkout's file.")


def main():
    with TemporaryDirectory(prefix="giveway-packaging-") as folder:
        scratch = Path(folder)
        for name, source in zip(("wheel", "git"), build(scratch), strict=True):
            check(source, scratch / name)
            print(f"Installed from {name}: the demo, a new project and the pages work.", flush=True)


if __name__ == "__main__":
    main()
