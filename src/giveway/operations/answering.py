"""Checking a person's answer against the question that is open."""

import json

from giveway.common.commands import Actor, Answer
from giveway.common.errors import InvalidInput, Refused
from giveway.common.stored import with_corrections_of
from giveway.operations.views import runs
from giveway.operations.views.shapes import View
from giveway.store.database import Sql


def open_question(sql: Sql, run_id: int, name: str | None = None) -> View:
    """The run's oldest open question. With `name`, it must be that one."""
    run = runs.close_look(sql, run_id, 0)
    question: View | None = run["question"]
    if question is None:
        raise Refused(f"Run {run_id} has no open question: it is {run['status']}.")
    if name not in (None, question["name"]):
        raise Refused(
            f"Question {name!r} of run {run_id} is not the open one. It now asks "
            f"{question['name']!r}: {question['question']}"
        )
    return question


def checked_answer(
    run_id: int, question: View, value: object, by: Actor, stored: str = ""
) -> Answer:
    """`value` is plain JSON data. The flow's own code need not be at hand: its schema is stored.

    `stored` is the same answer as a `Codec` wrote it, if it came from Python.
    """
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    validator = Draft202012Validator(
        question["schema"], format_checker=Draft202012Validator.FORMAT_CHECKER
    )
    if (problem := best_match(validator.iter_errors(value))) is not None:
        where = "".join(f"{part}: " for part in problem.absolute_path)
        raise InvalidInput(
            f"That is no answer to {question['question']!r}: {where}{problem.message[:200]}."
        )
    return Answer(run_id, question["name"], with_corrections_of(stored, json.dumps(value)), by)
