"""Stopping, retrying, bumping, answering and explaining runs."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from giveway.common import checks, labels
from giveway.common.checks import checked_id
from giveway.common.commands import Answer, Bump, Explain, LabelRun, RetryRun, StopRun
from giveway.common.errors import InvalidInput, Refused, StorageError
from giveway.common.forms import Form
from giveway.common.status import Role, Status
from giveway.common.stored import plain_json, with_corrections_of
from giveway.common.values import Codec
from giveway.operations.client import Client
from giveway.operations.context import Context
from giveway.operations.views import runs
from giveway.operations.views.shapes import View
from giveway.store import pruning
from giveway.store import runs as stored_runs

_YES_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class Answered(NamedTuple):
    question: str
    value: object  # It is JSON data.
    is_taken: bool  # Otherwise the flow has yet to check it, and may ask again.


def stop(context: Context, run_id: int, force: object = False) -> bool:
    """Stop the run and its attached children. Return False if it had already ended."""
    command = StopRun(checked_id("run", run_id), context.by, checks.flag("force", force))
    return bool(context.send(command))


def retry(
    context: Context,
    run_id: int,
    fresh: object = False,
    from_step: object = None,
    latest: object = False,
) -> None:
    """Queue an ended run again. With `latest`, move it to its flow's present version."""
    command = retry_options(context, fresh, from_step, latest)
    command.run_id = checked_id("run", run_id)
    context.send(command)


def retry_options(context: Context, fresh: object, from_step: object, latest: object) -> RetryRun:
    """Check the options of a retry, and return its command, which still lacks the run's id."""
    step = None if from_step is None else checks.name("from_step", from_step)
    is_fresh, is_moved = checks.flag("fresh", fresh), checks.flag("latest", latest)
    if is_fresh and step is not None:
        raise InvalidInput("A retry is either fresh or from a step, not both.")
    return RetryRun(0, is_fresh, step, context.by, is_moved)


def bump(context: Context, run_id: int, now: object = False) -> None:
    """Move a queued run to the front of its queue. `now` also ends its delay."""
    context.send(Bump(checked_id("run", run_id), checks.flag("now", now)))


def after_bump(context: Context, run_id: int) -> str:
    """Say where a bumped run stands, and what other than its place still holds it back."""
    run, found = context.read(runs.summary, run_id, 0), why(context, run_id)
    if run["began_at"] and not run["released"]:
        return f"Run {run_id} has begun."
    if run["ended_at"]:
        return str(found["summary"])
    if found["gate"] == "queue" or run["released"]:
        return f"Run {run_id} is at the front of queue {run['queue']}."
    return f"{found['chain'][0]['text']} After that it is first in queue {run['queue']}."


def label(context: Context, run_id: int, given: object) -> None:
    """Give a live run labels, beside those that it has under other names."""
    if checked := labels.checked("labels", given):
        context.send(LabelRun(checked_id("run", run_id), checked))


def why(context: Context, run_id: int) -> View:
    """Return the chain of waits from the run down to what holds it up."""
    view: View = context.client.send(Explain(checked_id("run", run_id)))
    return view


def open_question(context: Context, run_id: int, which: str | None = None) -> View:
    """Return the run's oldest open question. Refuse any but `which`, an id or a name."""
    question: View = _asking(context, run_id, which)["question"]
    return question


def answer(
    context: Context, run_id: int, value: object, which: str | None = None, form: Form = Form.JSON
) -> Answered:
    """Answer the run's open question, if that is still `which`.

    The answer is checked against the stored schema, so the flow's code need not be at hand. Except
    from Python, it then waits briefly to hear of the validators that only the flow has.
    """
    from giveway.operations import answer_checks, answer_verdicts

    with context.files():
        stored = Codec(Any, "The answer").dump(value) if form is Form.PYTHON else ""
    run = _asking(context, run_id, which)
    question, schema = run["question"], run["question"]["schema"]
    context.require(Role(question["role"]), f"Answering {question['question']!r}")
    if form is Form.PYTHON:
        value = json.loads(plain_json(stored))
    elif form is Form.TEXT and answer_checks.misfit(schema, value) is not None:
        value = _YES_NO.get(
            str(value).casefold(), answer_checks.from_text(schema, schema, str(value))
        )
    if (problem := answer_checks.misfit(schema, value)) is not None:
        is_yes_no = form is Form.TEXT and schema.get("type") == "boolean"
        advice = "say yes or no" if is_yes_no else problem
        raise InvalidInput(f"That is no answer to {question['question']!r}: {advice}.")
    text = with_corrections_of(stored, json.dumps(value))
    context.send(Answer(run_id, question["name"], text, context.by, question["id"]))
    is_taken = form is not Form.PYTHON and answer_verdicts.wait(context, run)
    return Answered(question["question"], value, is_taken)


def first_without_worker(client: Client, run_ids: list[int]) -> int | None:
    """Return the first queued one of these runs, if no worker is alive to take it."""
    with suppress(StorageError):
        statuses = client.read(stored_runs.statuses, run_ids)
        first = next((id_ for id_, status in statuses.items() if status is Status.QUEUED), None)
        return None if first is None or client.is_served(first) else first
    return None


def keep_for_replay(client: Client, run_id: int, looked_up_id: int) -> None:
    """Keep a run from being pruned while the run that has looked it up may replay."""
    if not client.read(pruning.has_lookup, run_id, looked_up_id):
        with client.db.writing() as sql:
            pruning.add_lookup(sql, run_id, looked_up_id)


def _asking(context: Context, run_id: int, which: str | None) -> View:
    run = context.read(runs.summary, run_id, 0)
    if (question := run["question"]) is None:
        raise Refused(f"Run {run_id} has no open question: it is {run['status']}.")
    if which not in (None, question["id"], question["name"]):
        raise Refused(
            f"That question of run {run_id} is not the open one, so nothing was answered. "
            f"It now asks: {question['question']}"
        )
    return run
