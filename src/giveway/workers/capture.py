"""Copies what flows and steps print or log into their run's log."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from giveway.common import secrets
from giveway.workers.scope import CURRENT, Scope

_FORMATTER = logging.Formatter()


class _Tee:
    def __init__(self, stream: TextIO, source: str) -> None:
        self.stream = stream
        self._source = source
        self._masker = secrets.Masker()
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        scope = CURRENT.get()
        if scope is None or not isinstance(text, str):
            return self.stream.write(text)
        execution = scope.execution
        if scope.step is None and execution.is_replaying():
            return len(text)  # it was printed the first time
        # A log record was noted when it was made; this is only its handler's copy.
        if sys._getframe(1).f_globals.get("__name__") != "logging":
            execution.note(scope.step, self._source, text)
        if execution.worker.echo:
            self.echo(text)
        return len(text)

    def echo(self, text: str) -> None:
        with self._lock:
            masked = self._masker.feed(text)
        self.stream.write(masked)

    def unhook(self) -> TextIO:
        if rest := self._masker.finish():
            self.stream.write(rest)
        return self.stream

    def writelines(self, lines: list[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def relay(scope: Scope, source: str, text: str) -> None:
    """Treat what a step printed in another process as if it had printed it here."""
    scope.execution.note(scope.step, source, text)
    tee = {"stdout": sys.stdout, "stderr": sys.stderr}.get(source)
    if scope.execution.worker.echo and isinstance(tee, _Tee):
        tee.echo(text)


def _note_record(record: logging.LogRecord) -> None:
    scope = CURRENT.get()
    if scope is not None and not (scope.step is None and scope.execution.is_replaying()):
        try:
            text = _FORMATTER.format(record)
        except Exception:
            text = f"{record.msg!r} % {record.args!r}"
        if secrets.found_in(text):
            _mask_record(record)
        scope.execution.note(scope.step, record.levelname.lower(), text + "\n")


def _mask_record(record: logging.LogRecord) -> None:
    """For the application's own handlers, which may write to a file or the network."""
    record.msg, record.args = secrets.mask(getattr(record, "message", "")), ()
    if record.exc_text:
        record.exc_text, record.exc_info = secrets.mask(record.exc_text), None


_lock = threading.Lock()
_workers = 0
_records_are_noted = False


@contextmanager
def capturing() -> Iterator[None]:
    """Several workers of one process share the hooks."""
    global _workers
    with _lock:
        _workers += 1
        _hook_records()
        for name in ("stdout", "stderr"):
            if not isinstance(getattr(sys, name), _Tee | None):
                setattr(sys, name, _Tee(getattr(sys, name), name))
    try:
        yield
    finally:
        with _lock:
            _workers -= 1
            for name in ("stdout", "stderr"):
                if not _workers and isinstance(tee := getattr(sys, name), _Tee):
                    setattr(sys, name, tee.unhook())


def _hook_records() -> None:
    """By the record factory: a root handler would silently turn `basicConfig` off."""
    global _records_are_noted
    if _records_are_noted:
        return
    _records_are_noted = True
    make = logging.getLogRecordFactory()

    def make_and_note(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        _note_record(record)
        return record

    logging.setLogRecordFactory(make_and_note)
