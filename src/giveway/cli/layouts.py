"""Views as text: a table for a list, and labelled lines for one thing."""

from collections.abc import Mapping, Sequence
from typing import Any

from giveway.cli import phrases
from giveway.cli.output import fields, one_line, table, uncoloured
from giveway.common.wording import compact

View = Mapping[str, Any]


def runs(items: Sequence[View]) -> str:
    return table(
        {
            "id": run["id"],
            "project": project,
            "flow": run["flow"],
            "status": run["status"],
            "queue": run["queue"],
            "created": phrases.local_time(run["created_at"]),
            "took": phrases.took(run["began_at"], run["ended_at"]),
            "params": phrases.params(run["params"], 30),
            "labels": one_line(_labels(run, " "), 60),
            "note": phrases.run_note(run),
        }
        for run, project in _with_projects(items)
    )


def run(view: View, steps: View, tries: Sequence[View]) -> str:
    question = view["question"] or {}
    text = fields(
        [
            ("Run", view["id"]),
            ("Flow", view["flow"]),
            ("Project", view["project"]),
            ("Status", view["status"]),
            ("Now", None if view["ended_at"] else phrases.run_note({**view, "question": None})),
            ("Question", question.get("question")),
            ("Details", question.get("details")),
            ("Refused", question.get("refusal")),
            ("Answer with", f"giveway answer {view['id']} VALUE" if question else None),
            ("Queue", view["queue"]),
            ("Key", view["key"]),
            ("Labels", _labels(view, "\n")),
            ("Priority", view["priority"] or None),
            ("Attempt", view["attempt"] if view["attempt"] > 1 else None),
            ("Version", view["version"]),
            ("Task", view["task_id"]),
            ("Parent", view["parent_id"] and f"run {view['parent_id']}"),
            ("Lent by", view["lent_by"] and f"run {view['lent_by']}"),
            ("Children", phrases.tally(view["children"])),
            ("Blockers", "\n".join(map(_blocker, view["blockers"]))),
            ("More blockers", view["blocker_count"] - len(view["blockers"]) or None),
            ("Params", phrases.params(view["params"])),
            ("Mapping", view.get("jdm_info") and compact(view["jdm_info"])),
            ("Queued by", view["queued_by_text"]),
            ("Schedule", view["schedule"]),
            ("Scheduled for", phrases.local_time(view["scheduled_for"])),
            ("Created", phrases.local_time(view["created_at"])),
            ("Deadline", phrases.deadline(view)),
            ("Began", phrases.local_time(view["began_at"])),
            ("Ended", phrases.local_time(view["ended_at"])),
            ("Took", phrases.took(view["began_at"], view["ended_at"])),
            ("Result", compact(view["result"]) if view["status"] == "done" else None),
            ("Stop reason", view["stop_reason"]),
            ("Error", view["error"] and view["error"].rstrip()),
        ]
    )
    if len(tries) > 1:
        text += "\n\n" + table(map(_attempt, tries))
        text += f"\nIn full: giveway attempts {view['id']}"
    if steps["items"]:
        text += "\n\n" + table(map(_step, steps["items"]))
    return text + ("\n... and more steps" if steps["next"] else "")


def attempts(items: Sequence[View]) -> str:
    return "\n\n".join(
        fields(
            [
                ("Attempt", attempt["number"]),
                ("Cause", _cause(attempt)),
                ("Status", attempt["status"]),
                ("Version", attempt["version"]),
                ("Queued", phrases.local_time(attempt["queued_at"])),
                ("Began", phrases.local_time(attempt["began_at"])),
                ("Ended", phrases.local_time(attempt["ended_at"])),
                ("Result", compact(attempt["result"]) if attempt["status"] == "done" else None),
                ("Stop reason", attempt["stop_reason"]),
                ("Error", attempt["error"] and attempt["error"].rstrip()),
            ]
        )
        for attempt in items
    )


def bad_ending(view: View) -> str:
    who = f"Run {view['id']} ({view['flow']})"
    if view["status"] == "failed":
        headline, _, details = view["error"].partition("\n\n")
        lines = [details.rstrip(), f"{who} failed: {headline}"]
        lines.append(f"`giveway retry {view['id']}` queues it again, keeping what is done.")
        return "\n".join(filter(None, lines))
    if view["status"] == "stopped":
        return f"{who} did not finish: {view['stop_reason']}."
    return f"{phrases.run_is(view)}."


def log_line(line: View, run: str = "") -> str:
    source = None if line["source"] == "stdout" else line["source"]
    origin = " ".join(filter(None, [run, line["step"], source]))
    at = phrases.local_time(line["at"], "%H:%M:%S")
    return f"{at} {f'[{one_line(origin)}] ' if origin else ''}{uncoloured(line['text'])}"


def why(view: View, question: str | None) -> str:
    chain = [link["text"] for link in view["chain"]]
    if len(chain) > 12:
        chain[6:-5] = [f"... {len(chain) - 11:,} more links ..."]
    links = "\n".join(f"  {'-> ' if n else ''}{one_line(text)}" for n, text in enumerate(chain))
    advice = "\n".join(filter(None, [question and one_line(question), view["advice"]]))
    parts = [one_line(view["summary"]), links if len(chain) > 1 else None, advice]
    return "\n\n".join(filter(None, parts))


def _flow_status(flow: View) -> str:
    is_stopping = 0 < flow["going_count"] == flow["stopping_count"] and not flow["queued_count"]
    status = phrases.status("stopping" if is_stopping else flow["status"])
    return ", ".join([status, *(name for name in ("paused", "retired") if flow[name])])


def flows(items: Sequence[View]) -> str:
    return table(
        {
            "project": project,
            "flow": flow["name"],
            "status": _flow_status(flow),
            "going": flow["going_count"],
            "queued": flow["queued_count"],
            "queue": flow["queue"],
            "next tick": phrases.local_time(flow["next_tick"]),
            "about": f"does not load: {flow['import_error']}"
            if flow["import_error"]
            else flow["summary"],
        }
        for flow, project in _with_projects(items)
    )


def queues(items: Sequence[View]) -> str:
    has_fair = any(queue["order"] == "fair" for queue in items)
    text = table(
        {
            "project": project,
            "queue": queue["name"],
            "slots": queue["slots"],
            "order": queue["order"] if has_fair else None,
            "going": queue["going_count"],
            "queued": queue["queued_count"],
            "done today": queue["done_today_count"],
        }
        for queue, project in _with_projects(items)
    )
    for queue in items:
        if live := [*queue["going"][:10], *queue["queued"][:5]]:
            text += f"\n\nIn {queue['name']}:\n" + table(map(_in_queue, live))
            if hidden := queue["going_count"] + queue["queued_count"] - len(live):
                text += f"\n... and {hidden:,} more"
    return text


def tasks(items: Sequence[View]) -> str:
    return table(
        {
            "id": task["id"],
            "project": project,
            "status": _task_status(task),
            "title": one_line(task["title"], 60),
            "flow": task["flow"],
            "run": task["flow_run"] and task["flow_run"]["id"],
            "parent": task["parent"],
            "blocked by": phrases.some(task["blocked_by"]),
            "follows": phrases.some(task["follows"]),
        }
        for task, project in _with_projects(items)
    )


def task(view: View, steps: View) -> str:
    latest = view["flow_run"]
    text = fields(
        [
            ("Task", view["id"]),
            ("Title", view["title"]),
            ("Project", view["project"]),
            ("Status", _task_status(view)),
            ("Flow", view["flow"]),
            ("Params", phrases.params(view["params"])),
            ("Queue", view["queue"]),
            ("Branch", view["branch"]),
            ("Parent", view["parent"] and f"task {view['parent']}"),
            ("Blocked by", phrases.some(view["blocked_by"])),
            ("Blocks", phrases.some(view["blocks"])),
            ("Follows", phrases.some(view["follows"])),
            ("Followed by", phrases.some(view["followed_by"])),
            ("Run", latest and f"{latest['id']}, {latest['status']}"),
            ("Created", phrases.local_time(view["created_at"])),
            ("Done", phrases.local_time(view["done_at"])),
        ]
    )
    if steps["items"]:
        text += "\n\nSteps:\n" + tasks(steps["items"])
    more = f"\n... and more: giveway task list --parent {view['id']} --cursor {steps['next']}"
    return text + (more if steps["next"] else "")


def projects(items: Sequence[View]) -> str:
    return table(
        {"id": p["id"], "name": p["name"], "slots": p["slots"], "default flow": p["default_flow"]}
        for p in items
    )


def subscribers(items: Sequence[View]) -> str:
    text = table(
        {
            "project": project,
            "subscriber": subscriber["name"],
            "events": "+".join(subscriber["kinds"]),
            "worker": "yes" if subscriber["has_worker"] else "no",
            "unheard": subscriber["unheard_count"],
            "failed": subscriber["failed_count"],
        }
        for subscriber, project in _with_projects(items)
    )
    for subscriber in items:
        if failed := subscriber["failed"]:
            text += f"\n\nFailed in {subscriber['name']}:\n" + table(map(_failed_delivery, failed))
            if hidden := subscriber["failed_count"] - len(failed):
                text += f"\n... and {hidden:,} more"
    return text


def _failed_delivery(failed: View) -> dict[str, object]:
    return {
        "event": failed["event"],
        "kind": failed["kind"],
        "run": failed["run_id"],
        "failed": phrases.local_time(failed["failed_at"]),
        "error": one_line(failed["error"].partition("\n")[0], 70),
        "note": "to be delivered again" if failed["due"] else None,
    }


def _with_projects(items: Sequence[View]) -> list[tuple[View, str | None]]:
    """Pair each item with its project, or with None if all are in the default one."""
    is_plain = all(item["project"] == "default" for item in items)
    return [(item, None if is_plain else item["project"]) for item in items]


def _in_queue(run: View) -> View:
    note = phrases.run_note(run)
    return {"run": run["id"], "flow": run["flow"], "status": run["status"], "note": note}


def _labels(run: View, between: str) -> str:
    return between.join(one_line(f"{name}={value}") for name, value in run["labels"].items())


def _attempt(attempt: View) -> dict[str, object]:
    trouble = (attempt["stop_reason"] or attempt["error"] or "").partition("\n")[0]
    outcome = compact(attempt["result"]) if attempt["status"] == "done" else trouble
    return {
        "attempt": attempt["number"],
        "cause": _cause(attempt),
        "status": attempt["status"],
        "began": phrases.local_time(attempt["began_at"]),
        "took": phrases.took(attempt["began_at"], attempt["ended_at"]),
        "outcome": one_line(outcome, 70),
    }


def _cause(attempt: View) -> str:
    words = {
        "automatic": "automatic retry",
        "fresh": "fresh retry",
        "from_step": f"retry from {attempt['from_step']}",
    }.get(attempt["kind"], attempt["kind"])
    return f"{words} by {attempt['queued_by']}" if attempt["queued_by"] else str(words)


def _step(step: View) -> dict[str, object]:
    outcome = step["error"].partition("\n")[0] if step["error"] else compact(step["result"])
    if step["question"] is not None:
        answer = step["result"]
        said = f"{compact(answer['value'])}, by {answer['by']}" if answer else "no answer"
        outcome = f"{one_line(step['question'], 40)} -> {said}"
    return {
        "step": step["name"],
        "status": step["status"],
        "attempt": step["attempt"] if step["attempt"] > 1 else None,
        "took": phrases.took(step["started_at"], step["ended_at"]),
        "outcome": one_line(outcome, 70),
    }


def _blocker(blocker: View) -> str:
    latest = blocker["flow_run"]
    state = f"run {latest['id']} {latest['status']}" if latest else "not dispatched"
    title = one_line(blocker["title"], 60)
    return f"task {blocker['task_id']} ({title}): {'done' if blocker['done'] else state}"


def _task_status(task: View) -> str:
    latest = task["flow_run"]
    if task["done"]:
        return "done"
    return "open" if latest is None or latest["status"] == "done" else str(latest["status"])
