"""Learning whether a flow has taken an answer. Only its code has the validators of the type."""

import json
import time
from collections.abc import Collection

from giveway.common.errors import InvalidInput
from giveway.common.waits import WaitKind
from giveway.operations.answer_checks import resolved
from giveway.operations.context import Context
from giveway.operations.views import runs
from giveway.operations.views.shapes import View
from giveway.store import outcomes, waits
from giveway.store.database import Sql

_PATIENCE, _POLL = 2.0, 0.02  # seconds


def wait(context: Context, before: View) -> bool:
    """Raise the flow's refusal of the answer to a run's question. Return False if it is yet to say.

    `before` is the run's summary from before the answer.
    """
    schema = resolved(before["question"]["schema"], before["question"]["schema"])
    if schema.get("type") == "boolean" or "enum" in schema:
        return True  # A plain choice is not worth the wait.
    known, until = {it["name"] for it in before["waits"]}, time.monotonic() + _PATIENCE
    while (is_taken := context.read(_verdict, before, known)) is None and time.monotonic() < until:
        time.sleep(_POLL)
    return bool(is_taken)


def _verdict(sql: Sql, before: View, known: Collection[str]) -> bool | None:
    """Return whether the run has gone past its question, or None while it may be about to."""
    run_id, question = before["id"], before["question"]
    opened = [wait for _, wait in waits.of_runs(sql, [run_id]) if wait.name not in known]
    for asked in (json.loads(it.question or "{}") for it in opened if it.kind is WaitKind.ASK):
        if "refusal" in asked and asked["question"] == question["question"]:
            raise InvalidInput(asked["refusal"])
    run = runs.summary(sql, run_id, 0)
    answer = outcomes.latest_named(sql, run_id, question["name"])
    has_more = answer is None or outcomes.last_seqs(sql, [run_id])[run_id] > answer.seq
    if opened or has_more or run["ended_at"] or (run["step"] and not before["executing"]):
        return True
    return None if run["executing"] else False
