"""Shell commands as steps."""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path
from typing import cast

from giveway.api import awaiting, caller, flow_files, shell_artifacts
from giveway.api.current import Current
from giveway.api.step import unwrap
from giveway.common import checks, secrets
from giveway.common.checks import Seconds
from giveway.common.errors import InvalidInput
from giveway.common.values import digest
from giveway.workers.executors import shell
from giveway.workers.executors.shell import Command, FileWord
from giveway.workers.executors.shell_output import OutputCodec
from giveway.workers.processes import spawning
from giveway.workers.replay import calls, flow_driver
from giveway.workers.runtime.code import StepCode
from giveway.workers.runtime.scope import CURRENT, Interrupt, Scope

Word = str | int | float | os.PathLike[str]

_OUTPUT = OutputCodec(str, "A command's output")


def sh(
    command: str | Sequence[Word],
    env: Mapping[str, Word] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    timeout: Seconds | None = None,
    *,
    name: str | None = None,
    retries: int = 0,
    backoff: Seconds = 1,
    jitter: float = 0,
) -> str:
    """Run a command as a step, and return its stdout without the final newline.

    Text runs in /bin/sh, and a list runs directly. `env` adds to the worker's environment, and is
    the safe way to pass values. Raises `ShellFailed` or `TimeoutError`. Inside a step or outside
    a flow, it is a plain call. Text of several lines runs as with `sh -e`. Output that is too
    large or not UTF-8 raises `InvalidInput` when it is used.
    """
    checked, code = _command(command, env, cwd, timeout), _code(name, retries, backoff, jitter)
    driver = caller.driver()
    if driver is None:
        return _run(checked)
    return cast(str, unwrap(flow_driver.run_sync(calls.step(driver, code, (checked,), {}))))


@awaiting.required
async def ash(
    command: str | Sequence[Word],
    env: Mapping[str, Word] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    timeout: Seconds | None = None,
    *,
    name: str | None = None,
    retries: int = 0,
    backoff: Seconds = 1,
    jitter: float = 0,
) -> str:
    """Run a command as `sh` does, while other branches go on. Cancelling kills the command."""
    checked, code = _command(command, env, cwd, timeout), _code(name, retries, backoff, jitter)
    driver = caller.driver(awaited=True)
    if driver is None:
        return await _run_on_a_thread(checked)
    return cast(str, unwrap(await calls.step(driver, code, (checked,), {})))


def bound_step(
    name: str, line: str | list[str], env: dict[str, str], cwd: Path, timeout: float | None
) -> tuple[StepCode, str]:
    """Return a step that holds its command, and the fingerprint that `sh` would give the call."""
    command = _command(line, env, cwd, timeout)
    return StepCode(name, partial(_run, command), False, _OUTPUT), digest(((command,), {}))


def _code(name: str | None, retries: int, backoff: Seconds, jitter: float) -> StepCode:
    return StepCode(
        "sh" if name is None else checks.name("A step's name", name),
        _run,
        False,
        _OUTPUT,
        checks.whole("retries", retries),
        checks.seconds("backoff", backoff),
        jitter=checks.jitter(jitter),
    )


def _run(command: Command) -> str:
    return cast(str, _run_with_files(command, CURRENT.get()))


def _run_with_files(
    command: Command, scope: Scope | None, is_cancelled: Callable[[], bool] = lambda: False
) -> object:
    """Run the command, and attach the files that it leaves, also if it fails."""
    command = command.with_paths()
    env = _environment(command)
    if scope is None:
        return shell.run(command, env, scope, is_cancelled)
    env.setdefault(shell_artifacts.VARIABLE, folder := shell_artifacts.take_folder(scope))
    try:
        return shell.run(command, env, scope, is_cancelled)
    except Interrupt:
        shell_artifacts.discard(folder)
        raise
    finally:
        shell_artifacts.attach_files(scope, folder)


async def _run_on_a_thread(command: Command) -> str:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    cancelled, pool = threading.Event(), ThreadPoolExecutor(1)
    job = pool.submit(copy_context().run, _run_with_files, command, CURRENT.get(), cancelled.is_set)
    pool.shutdown(wait=False)
    # The job's error is not put into the future, since an interrupt there would end the loop.
    ended = asyncio.get_running_loop().create_future()
    job.add_done_callback(lambda _: ended.get_loop().call_soon_threadsafe(ended.set_result, None))
    try:
        await asyncio.shield(ended)
    finally:
        cancelled.set()
        while not ended.done():  # The cancellation waits until the process tree is dead.
            with suppress(asyncio.CancelledError):
                await asyncio.shield(ended)
    if isinstance(job.exception(), KeyboardInterrupt):
        raise asyncio.CancelledError
    return cast(str, job.result())


def _environment(command: Command) -> dict[str, str]:
    env: dict[str, str] = {}
    if (scope := CURRENT.get()) is not None:
        order, run = scope.execution.order, Current(scope)
        env |= {
            "GIVEWAY_DB": scope.execution.runner.database.location,
            "GIVEWAY_PROJECT": order.project,
            "GIVEWAY_RUN_ID": str(run.run_id),
            "GIVEWAY_TASK_ID": "" if order.task_id is None else str(order.task_id),
            "GIVEWAY_SCHEDULED_FOR": order.tick.scheduled_for.isoformat() if order.tick else "",
            "GIVEWAY_ATTEMPT": str(run.attempt),
            "GIVEWAY_STEP_KEY": run.step_key,
            **secrets.variables_for_command(),
            # Our folder comes last, so that it adds `giveway` and hides no other program.
            "PATH": f"{spawning.variable(b'PATH', os.defpath)}{os.pathsep}{_programs_folder()}",
        }
        if not spawning.variable(b"GIVEWAY_FLOWS_FOLDER", ""):  # A supervisor sets both.
            spec = getattr(scope.execution.code, "spec", None)  # A process step has none.
            env |= flow_files.variables_without_supervisor(spec and spec.file)
    env["PYTHONUNBUFFERED"] = "1"  # Otherwise a script's log would come only at its end.
    return env | command.env


@cache
def _programs_folder() -> str:
    return str(Path(sys.executable).parent)


def _command(line: object, env: object, cwd: object, timeout: Seconds | None) -> Command:
    if not isinstance(line, (str, list, tuple)) or not line:
        raise InvalidInput(f"A command must be text or a list of words, not {line!r}.")
    if env is not None and not isinstance(env, Mapping):
        raise InvalidInput(f"env must map names to values, and is a {type(env).__name__}.")
    for name in env or ():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise InvalidInput(f"{name!r} cannot be the name of an environment variable.")
    return Command(
        _word("A command", line)
        if isinstance(line, str)
        else [_word("A command's word", word) for word in line],
        {name: _word(f"The variable {name}", value) for name, value in env.items()} if env else {},
        None if cwd is None else _word("cwd", cwd),
        checks.optional_seconds("timeout", timeout),
    )


def _word(what: str, value: object) -> str:
    if isinstance(value, (str, int, float)) and not isinstance(value, bool):
        text = str(value)
    elif isinstance(value, os.PathLike) and hasattr(value, "_fingerprint"):  # It is a `File`.
        text = FileWord(f"<file {digest(value)}>")
        text.file = value
    elif isinstance(value, os.PathLike):
        text = os.fsdecode(value)
    else:
        raise InvalidInput(f"{what} must be text, a number or a path, not {type(value).__name__}.")
    if "\0" in text:
        raise InvalidInput(f"{what} holds a NUL character, which no program can be given.")
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        bad = text[error.start]
        raise InvalidInput(f"{what} holds {bad!a}, which no program can be given.") from None
    return text
