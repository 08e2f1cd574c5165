"""The example with one kill of each kind, and its evidence with each violation planted in turn."""

import copy
from contextlib import closing

import pytest
from support.site import Site

from crash.git_plan import plans
from crash.git_plan.trial import Trial

STRIKES = {
    "program": "making a worktree or merging",
    "runner": "task's branch locked",
    "supervisor": "plan's branch locked",
    "tree": "merged but not recorded",
}


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("git_plan")
    with closing(Site(folder, str(folder / "giveway.db"))) as site:
        trial = Trial(site, plans.SMALL, seed=1)
        for victim, moment in STRIKES.items():
            trial.strike(victim, moment)
        assert list(trial.kills) == list(STRIKES)
        return trial.finish()


PLANTS = {
    "merged too often": lambda it: it.merges["shop"].append(it.merges["shop"][0]),
    "not merged": lambda it: it.merges["shop"].clear(),
    "before its blocker": lambda it: it.merges["accounts"].reverse(),
    "filed too often": lambda it: it.tasks.append(("Add users", True, 0)),
    "commented too often": lambda it: it.tasks.append(("shop", True, 1)),
    "not done": lambda it: it.tasks.append(("shop", False, 0)),
    "written too often": lambda it: it.lines["accounts"].append("menu.txt:======="),
    "not written": lambda it: it.lines["accounts"].remove("menu.txt:login"),
    "worktree left": lambda it: it.worktrees.append("trees/task-2"),
}


def test_each_task_is_merged_once_whatever_is_killed(evidence):
    assert plans.violations(evidence) == []
    for name, plant in PLANTS.items():
        spoilt = copy.deepcopy(evidence)
        plant(spoilt)
        assert [found.partition(":")[0] for found in plans.violations(spoilt)] == [name]
