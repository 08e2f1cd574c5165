"""The plans that the example is given, and what must be true once they are done."""

import subprocess
from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Work:
    """A task. The stand-in agent writes a file of this name."""

    name: str
    branch: str
    needs: str = ""  # a blocker that the agent finds
    after: str = ""  # a blocker that is in the plan
    hard: bool = False  # its first draft fails the tests
    listed: bool = False  # it edits the menu, and so conflicts with others that do
    changes: bool = False  # the reviewer asks for changes

    @property
    def title(self):
        return f"Add {self.name}"

    def as_task(self):
        sentences = [
            self.needs and f"It needs {self.needs}.",
            self.hard and "It is hard.",
            self.listed and "List it in the menu.",
        ]
        return {
            "id": self.title,
            "parent": self.branch,
            "description": " ".join(filter(None, sentences)),
            "after": [f"Add {self.after}"] if self.after else [],
        }


SMALL = [
    Work("login", "accounts", needs="users", listed=True),
    Work("signup", "accounts", listed=True),
    Work("cart", "shop", hard=True, changes=True),
]
LARGE = [
    *SMALL,
    Work("profile", "accounts", needs="users", changes=True),
    Work("logout", "accounts", after="login"),
    Work("roles", "accounts", needs="groups", hard=True),
    Work("avatar", "accounts", after="profile", listed=True),
    Work("audit", "accounts", hard=True),
    Work("prices", "shop", needs="currency", listed=True),
    Work("invoice", "shop", needs="currency", hard=True, changes=True),
    Work("search", "shop", listed=True),
    Work("checkout", "shop", after="cart", needs="payment"),
    Work("refund", "shop", after="checkout", changes=True),
    Work("stock", "shop"),
    Work("coupons", "shop", hard=True, listed=True),
]


def with_blockers(plan):
    return [*plan, *{Work(work.needs, work.branch) for work in plan if work.needs}]


def git(repo, *arguments):
    return subprocess.check_output(["git", "-C", repo, *arguments], text=True).splitlines()


@dataclass
class Evidence:
    plan: list[Work]
    tasks: list[tuple[str, bool, int]]  # each title, whether it is done, and its comments
    merges: dict[str, list[str]] = field(default_factory=dict)  # by branch, the oldest first
    lines: dict[str, list[str]] = field(default_factory=dict)  # by branch, as "file:line"
    worktrees: list[str] = field(default_factory=list)

    @classmethod
    def gather(cls, plan, app, folder):
        repo = folder / "repo"
        git(repo, "fsck", "--no-dangling", "--no-progress")
        tasks = [(task.title, task.is_done, len(task.comments())) for task in app.tasks.list()]
        found = cls(plan, tasks, worktrees=worktrees(folder))
        for branch in {work.branch for work in plan}:
            log = ["log", "--first-parent", "--reverse", "--format=%s", f"main..{branch}"]
            found.merges[branch] = git(repo, *log)
            lines = git(repo, "grep", "", branch)
            found.lines[branch] = [line.removeprefix(f"{branch}:") for line in lines]
        return found


def worktrees(folder, pattern="*"):
    """Return the worktrees' folders, and git's records of them."""
    places = (folder / "trees", folder / "repo/.git/worktrees")
    return [str(path) for place in places for path in place.glob(pattern)]


def violations(evidence):
    everything = with_blockers(evidence.plan)
    found = [f"worktree left: {path}" for path in evidence.worktrees]
    found += [f"not done: {title}" for title, done, _ in evidence.tasks if not done]
    filed = [title for title, _, _ in evidence.tasks if title not in evidence.merges]
    found += _differences("filed", filed, [work.title for work in everything])
    comments = [title for title, _, count in evidence.tasks for _ in range(count)]
    found += _differences("commented", comments, [w.title for w in everything if w.changes])
    for branch, merges in evidence.merges.items():
        works = [work for work in everything if work.branch == branch]
        found += _differences("merged", merges, [f'Merge "{work.title}"' for work in works])
        lines = [line for work in works for line in _lines_of(work)]
        found += _differences("written", evidence.lines[branch], lines)
        place = {subject: number for number, subject in enumerate(merges)}
        for work in works:
            for blocker in filter(None, (work.needs, work.after)):
                if place.get(f'Merge "Add {blocker}"', 0) > place.get(f'Merge "{work.title}"', 0):
                    found.append(f"before its blocker: {work.title}")
    return found


def _lines_of(work):
    yield f"{work.name}.txt:The {work.name}."
    if work.listed:
        yield f"menu.txt:{work.name}"
    if work.changes:
        yield f"{work.name}.help:Help for the {work.name}."


def _differences(verb, actual, expected):
    actual, expected = Counter(actual), Counter(expected)
    extra = [f"{verb} too often: {it}" for it in actual - expected]
    return extra + [f"not {verb}: {it}" for it in expected - actual]
