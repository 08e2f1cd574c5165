"""Sending and deleting signals."""

import json
from typing import Any

from giveway.common import checks
from giveway.common.commands import DeleteSignal, SendSignal
from giveway.common.errors import InvalidInput
from giveway.common.forms import Form, json_or_text
from giveway.common.values import Codec
from giveway.operations.context import Context
from giveway.operations.views.signals import MAX_VALUE, SentSignal

_VALUES = Codec(Any, "A signal's value")


def send(
    context: Context,
    project: str,
    name: object,
    value: object,
    idempotency_key: object = None,
    form: Form = Form.JSON,
    *,
    allow_wrong_type: bool = False,
) -> SentSignal:
    """Store a signal, which goes at once to a run that waits for it, and say what became of it.

    If its waiters need another type, it is stored all the same, and `InvalidInput` is raised.
    """
    with context.files():
        command = SendSignal(project, checks.name("A signal's name", name), _stored(value, form))
    if idempotency_key is not None:
        command.idempotency_key = checks.name("idempotency_key", idempotency_key)
    command.by = context.by
    signal_id, run_id, problem = context.send(command)
    if problem is not None and not allow_wrong_type:
        raise InvalidInput(
            f"Signal {name!r} has the wrong type for the run that waits for it: {problem}. "
            f"The run goes on waiting, and the value is kept as signal {signal_id}."
        )
    return {
        "id": signal_id,
        "status": "taken" if run_id else "stored" if problem is None else "wrong_type",
        "run_id": run_id,
        "problem": problem,
    }


def misfit(schema: object, value: object) -> str | None:
    """Return why a waiter with this JSON Schema would refuse a value, without storing it."""
    from giveway.scheduler import signal_types

    return signal_types.problem(json.dumps(schema), json.dumps(value))


def delete(context: Context, project: str, signal_id: object) -> None:
    """Delete a signal that no run has taken, and forget its idempotency key."""
    context.send(DeleteSignal(project, checks.checked_id("signal", signal_id)))


def _stored(value: object, form: Form) -> str:
    if form is Form.PYTHON:
        stored = _VALUES.dump(value)
    else:
        stored = _VALUES.check_json(
            json.dumps(json_or_text(str(value)) if form is Form.TEXT else value)
        )
    if (size := len(stored.encode())) > MAX_VALUE:
        raise InvalidInput(
            f"A signal's value would take {size:,} bytes, and the limit is {MAX_VALUE // 2**20} "
            "MiB. Send where the data is, and fetch it in a step."
        )
    return stored
