"""The shell step that has started this process, if one has."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from giveway.common import secrets
from giveway.common.commands import Actor
from giveway.operations.context import Context

_KEY = "GIVEWAY_STEP_KEY"


class CallingStep(NamedTuple):
    key: str
    by: Actor


def adopt(context: Context, step: CallingStep | None) -> str | None:
    """Have the context ask in the name of the step's run, and return the step's key."""
    if step is None:
        return None
    context.by = step.by
    return step.key


def from_environment(env: Mapping[str, str] = os.environ) -> CallingStep | None:
    key, run_id = env.get(_KEY, ""), env.get("GIVEWAY_RUN_ID", "")
    # A client's configuration may have left a variable unexpanded, the same for every call.
    if not re.fullmatch("[0-9a-f]{32}", key):
        return None
    return CallingStep(key, Actor(f"run {run_id}" if run_id.isdecimal() else "a step"))


def from_ancestors() -> CallingStep | None:
    """Look in the nearest process that has the variable, since MCP clients pass on only a few."""
    if _KEY in os.environ:
        return from_environment()
    import psutil

    with suppress(psutil.Error):
        for process in psutil.Process().parents():
            if _KEY in (env := process.environ()):
                secrets.inherit(env)
                return from_environment(env)
    return None
