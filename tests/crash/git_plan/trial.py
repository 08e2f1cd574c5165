"""A copy of the example at work, with a reviewer, an operator who retries, and seeded kills.

The seed fixes the order of the victims and of the moments. Their timing is the machine's.
"""

import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

import psutil
from support.waiting import LIMIT, until

import giveway
from crash.git_plan import plans
from crash.processes import machine_of, processes_with, signal_all

EXAMPLE = Path(__file__).parents[3] / "examples/git_plan"
VICTIMS = ["tree", "supervisor", "runner", "shell", "program"]

# git lives for milliseconds, so a hook holds it at the moments that a random kill would miss.
# These are patterns for the state of a change to references, and the references.
MOMENTS = {
    "any": None,
    "making a worktree or merging": "prepared*ORIG_HEAD*",
    "task's branch locked": "prepared*refs/heads/task-*",
    "plan's branch locked": "prepared*refs/heads/[!t]*",
    "merged but not recorded": "committed*refs/heads/[!t]*",
}
_HOOK = """#!/bin/sh
cd "{folder}"
[ -e trap ] && read -r pattern < trap || exit 0
case "$1 $(cat)" in
$pattern) mv trap "caught-$$" && while [ -e "caught-$$" ]; do sleep 0.02; done ;;
esac
exit 0
"""


class Trial:
    def __init__(self, site, plan, seed, example=EXAMPLE):
        self.site, self.plan, self.app, self.folder = site, plan, site.app, site.folder
        self.kills, self.moments, self.counts = Counter(), Counter(), Counter()
        self._chance = random.Random(seed)
        self._left_by_ended_runs = []
        shutil.copytree(
            example, self.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("repo", ".*")
        )
        site.env["GIT_CONFIG_GLOBAL"] = os.devnull
        site.env.pop("REPO", None)
        branches = sorted({work.branch for work in plan})
        self._create_repository(branches)
        self.app.set_defaults(slots=3)
        self._worker = site.spawn("worker")
        tasks = [{"id": name, "flow": "plan", "branch": name} for name in branches]
        site.write("plans.json", json.dumps({"tasks": tasks + [it.as_task() for it in plan]}))
        site.cli("task", "import", "plans.json", "--flow", "code")
        self._runs = [self.app.tasks.list(key=name)[0].dispatch() for name in branches]

    @property
    def is_done(self):
        return all(run.status == "done" for run in self._runs)

    def strike_at_random(self):
        """Let the work go on for a while, and then kill a process or stop a run."""
        end = time.monotonic() + self._chance.random()
        self._tend_until(lambda: time.monotonic() > end)
        victim = self._chance.choice([*VICTIMS, "program", "stop"])
        self.strike(victim, self._chance.choice([*MOMENTS, "any", "any", "any"]))

    def strike(self, victim, moment):
        """Kill that process of a step at the next such moment, if the plans come to one."""
        pattern = MOMENTS[moment]
        if line := self._tend_until(lambda: self._held_git(pattern) if pattern else self._any()):
            with suppress(psutil.NoSuchProcess):
                task_id = line[3].environ().get("GIVEWAY_TASK_ID")
                if victim == "stop":
                    self._stop(task_id)
                else:
                    self._kill(victim, line)
                    self.kills[victim] += 1
                    self.moments[moment] += 1
        for file in [self.folder / "trap", *self.folder.glob("caught-*")]:
            file.unlink(missing_ok=True)

    def finish(self):
        """Let the plans come to their end, and return the evidence."""
        self._tend_until(lambda: False)
        self._worker.terminate()
        until(lambda: not processes_with("GIVEWAY_DB", self.site.db), "all processes to end")
        evidence = plans.Evidence.gather(self.plan, self.app, self.folder)
        evidence.worktrees += self._left_by_ended_runs
        merges = self.app.runs("merge", "done", limit=1000)
        self.counts["conflicts"] = sum("conflicts" in run.result() for run in merges)
        return evidence

    def _create_repository(self, branches):
        plans.git(self.folder, "init", "--quiet", "--initial-branch", "main", "repo")
        repo = self.folder / "repo"
        plans.git(repo, "config", "user.name", "Example")
        plans.git(repo, "config", "user.email", "example@example.invalid")
        plans.git(repo, "commit", "--quiet", "--allow-empty", "--message", "Begin")
        for name in branches:
            plans.git(repo, "branch", name)
        hook = _HOOK.format(folder=self.folder)
        self.site.write("repo/.git/hooks/reference-transaction", hook).chmod(0o755)

    def _tend_until(self, condition):
        """Return the condition's first true value, or None once the plans are done."""
        deadline, look_again = time.monotonic() + 5 * LIMIT, 0
        while not (value := condition()):
            assert time.monotonic() < deadline, [run.why() for run in self._runs]
            if time.monotonic() > look_again:
                if self.is_done:
                    return None
                self._review()
                self._retry()
                self._dispatch()
                look_again = time.monotonic() + 0.1
            time.sleep(0.01)
        return value

    def _review(self):
        """Judge by the attached diff alone."""
        for run in self.app.runs("code", "needs_you"):
            if question := run.info()["question"]:
                (work,) = [
                    it for it in plans.with_blockers(self.plan) if it.title in question["question"]
                ]
                diff = run.file("change.diff").read_text()
                assert f"+The {work.name}." in diff
                if work.changes and f"+Help for the {work.name}." not in diff:
                    run.answer({"choice": "changes", "comment": "Add help"})
                else:
                    run.answer("approve")
                self.counts["reviews"] += 1

    def _retry(self):
        for status in ("failed", "stopped"):
            for run in self.app.runs("code", status):
                info = run.info()
                self._left_by_ended_runs += plans.worktrees(self.folder, f"task-{info['task_id']}")
                if status == "failed":
                    print(f"Run {run.id} has failed: {info['error']}", file=sys.stderr)
                run.retry()
                self.counts[f"retries of {status} runs"] += 1

    def _dispatch(self):
        """Dispatch a blocker whose holder ended between filing it and waiting for it."""
        for why in (run.why() for run in self._runs):
            if why.cause == "unstarted_task":
                task = self.app.tasks.get(why.chain[-1].task_id)
                if task.run is None:
                    task.dispatch()
                    self.counts["dispatched blockers"] += 1

    def _held_git(self, pattern):
        """Return the ancestry of the git whose hook waits. Set the trap if there is none."""
        if (self.folder / "trap").exists():
            return None
        for file in self.folder.glob("caught-*"):
            with suppress(psutil.Error):
                hook = psutil.Process(int(file.name.removeprefix("caught-")))
                if line := self._ancestry(hook):
                    return line[:-1]
            file.unlink()  # it is left over from the kill before
        self.site.write("next-trap", f"{pattern}\n").rename(self.folder / "trap")
        return None

    def _any(self):
        """Return the ancestry of a process of a step, such as git, `giveway` or the agent."""
        with suppress(psutil.Error):
            family = psutil.Process(self._worker.pid).children(recursive=True)
            if steps := [it for it in family if "GIVEWAY_RUN_ID" in it.environ()]:
                return self._ancestry(random.choice(steps))
        return None

    def _ancestry(self, process):
        """Return the supervisor, the template, the runner, the shell and so on down to it."""
        line = [*reversed(process.parents()), process]
        line = list(dropwhile(lambda it: it.pid != self._worker.pid, line))
        return line if len(line) > 3 else None

    def _kill(self, victim, line):
        supervisor, _, runner, *step = line
        if victim == "tree":
            # Freeze them first, so that none tidies up after another.
            frozen = set()
            while late := set(machine_of(supervisor)) - frozen:
                signal_all(late, signal.SIGSTOP)
                frozen |= late
            signal_all(frozen, signal.SIGKILL)
        else:
            shell = random.choice([it for it in step if it.name() == "sh"] or step)
            chosen = {"supervisor": supervisor, "runner": runner, "shell": shell}
            process = chosen.get(victim, step[-1])
            name = process.name()
            process.kill()
            self.counts["kills of git"] += name.startswith("git")
        if victim in ("tree", "supervisor"):
            self._worker.wait()
            self._worker = self.site.spawn("worker")

    def _stop(self, task_id):
        if task_id:  # a process that has just ended has no environment
            with suppress(giveway.Refused):
                self.app.tasks.get(int(task_id)).run.stop()
                self.counts["stops"] += 1
