"""Run a plan on a temporary git repository, and put its question to whoever is at the terminal."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import giveway
from giveway import Status

HERE = Path(__file__).parent
GIVEWAY = [sys.executable, "-m", "giveway"]


def git(repo: str, *arguments: str) -> None:
    subprocess.run(["git", "--no-pager", "-C", repo, *arguments], check=True)


def create_repository(repo: str) -> None:
    Path(repo).mkdir()
    git(repo, "init", "--quiet", "--initial-branch", "main")
    git(repo, "config", "user.name", "giveway example")
    git(repo, "config", "user.email", "example@example.invalid")
    git(repo, "commit", "--quiet", "--allow-empty", "--message", "Begin")


def add_task(title: str, flow: str, *arguments: str) -> int:
    command = [*GIVEWAY, "task", "add", title, "--flow", flow, *arguments]
    return int(subprocess.check_output(command, cwd=HERE))


def carry_out(app: giveway.App, repo: str) -> None:
    plan = app.tasks.get(add_task("Release 1.10", "plan"))
    step = [f"--parent={plan.id}", f"repo={repo}"]
    add_task("Add the greeting", "change", *step, "change=greeting")
    release = app.tasks.get(add_task("Tag it", "release", *step, "version=1.10"))
    run = plan.dispatch()
    while run.status in (Status.QUEUED, Status.RUNNING, Status.BLOCKED):
        time.sleep(0.05)
    question = release.run and release.run.info()["question"]
    if not question:
        sys.exit(f"The plan did not get as far as its question. {run.why()}")
    agreed = input(f"{question['details']}\n{question['question']} [y/N] ").lower().startswith("y")
    release.run.answer(agreed)
    giveway.gather([run if agreed else release.run], return_exceptions=True)
    print()
    for task in app.tasks.list():
        print(f"{task.title}: {task.run.status}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        repo = f"{folder}/repository"
        # Without the user's own settings, such as signing and hooks.
        os.environ.update(GIVEWAY_DB=f"{folder}/giveway.db", GIT_CONFIG_GLOBAL=os.devnull)
        create_repository(repo)
        with subprocess.Popen([*GIVEWAY, "worker"], cwd=HERE, stdin=subprocess.DEVNULL) as worker:
            try:
                carry_out(giveway.App(), repo)
            finally:
                worker.terminate()
        git(repo, "log", "--format=%s%d")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    main()
