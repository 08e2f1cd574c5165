"""What a person is asked before a task is cancelled or reopened."""

from giveway.common.wording import counted
from giveway.operations.views import Snapshot, board, plans
from giveway.operations.views.shapes import View


def cancelling(sql: Snapshot, task: View) -> str:
    said, run_id = [f"Cancel task {task['id']}?"], task["live_run"]
    if run_id is None:
        said.append("It has no live run, and gets none until it is reopened.")
    elif task["run_status"] == "queued":
        said.append(f"This takes its run {run_id} out of the queue.")
    else:
        said.append(f"This stops its run {run_id}, which still cleans up.")
    if steps := plans.steps(sql, task["id"], None, 1)["open"]:
        said.append(f"It leaves {counted(steps, 'step')} open.")
        if run_id is not None:
            said.append("The runs that it has queued for its steps stop.")
    if task["parent_id"] is not None:
        said.append(f"Its plan, task {task['parent_id']}, skips it.")
    if waiting := board.count_waiting_on(sql, task["id"]):
        said.append(
            f"{counted(waiting, 'task')} will go on waiting for it, "
            "until it is done or the relation is removed."
        )
    return " ".join(said)


def reopening(sql: Snapshot, task: View) -> str:
    said, waiting = [f"Reopen task {task['id']}?"], board.count_waiting_on(sql, task["id"])
    if task["parent_id"] is not None:
        said.append(f"It is an open step of task {task['parent_id']} again.")
    if waiting:
        verb = "still wait for it" if task["cancelled"] else "wait for it again"
        said.append(f"{counted(waiting, 'task')} will {verb}.")
    if task["steps"]:
        said.append("Its own steps stay as they are.")
    if waiting or task["parent_id"] is not None:
        said.append("A run that waits for it may queue it at once.")
    else:
        said.append("It gets no new run until it is dispatched.")
    if task["run_id"] is not None:
        said.append(f"A new run repeats what run {task['run_id']} has done.")
    return " ".join(said)
