"""Working on runs and showing them until they have ended."""

from __future__ import annotations

import logging
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import typer

from giveway.api.escort import see_through
from giveway.api.run import Run
from giveway.cli import layouts, output
from giveway.cli.live.family import Family
from giveway.cli.live.lines import Lines
from giveway.cli.place import asker, question_in
from giveway.common.commands import Explain, StopRun
from giveway.common.wording import compact
from giveway.operations.views.shapes import View
from giveway.workers.scope import CURRENT

if TYPE_CHECKING:
    from giveway.api.app import App
    from giveway.cli.live.tree import Tree

_FRAME = 0.1  # seconds
_PATIENCE = 0.5  # seconds without news before the reason is asked for; the answer lasts as long


class _Followed(Run[Any]):
    def stop(self, *, force: bool = False) -> None:
        self.app.client.send(StopRun(self.id, asker(), force))


def follow(family: Family, app: App, run_ids: Sequence[int]) -> None:
    """Ctrl-C stops the runs, whichever worker has them. SIGTERM drains, and leaves them live."""
    _prepare_logging()
    signal.signal(signal.SIGTERM, _leave)
    started = [_Followed(app, run_id) for run_id in run_ids]
    for run in started:
        family.adopt(run.id)
    reasons = _Reasons(family)
    with output.stdout_kept_clear(), closing(_display(family)) as display:

        def refresh() -> None:
            news = family.news()
            display.show(news, reasons.current(has_news=bool(news)))

        try:
            refresh()
            # The last one's worker stays for as long as those ahead of it need one.
            for run in reversed(started):
                see_through(run, every=_FRAME, meanwhile=refresh, echo=False)
        except KeyboardInterrupt:
            for run in started:
                run.stop()
        display.show(family.news(), None)


def conclude(view: View, as_json: bool) -> None:
    """Print the result: text as it is, and anything else as JSON."""
    result = view["result"]
    if as_json:
        output.write_json(view)
    elif result is not None:
        output.write(result if isinstance(result, str) else compact(result))
    if view["status"] != "done":
        output.remark(layouts.bad_ending(view))
        raise typer.Exit(1)


class _Reasons:
    """Why the family waits, while none of it executes."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._reason: str | None = None
        self._next_look = time.monotonic() + _PATIENCE

    def current(self, *, has_news: bool) -> str | None:
        live, now = self._family.live_roots(), time.monotonic()
        if has_news or self._family.executing or not live:
            self._reason, self._next_look = None, now + _PATIENCE
        elif now >= self._next_look:
            self._reason, self._next_look = self._ask(live[0].id), now + _PATIENCE
        return self._reason

    def _ask(self, run_id: int) -> str:
        why = self._family.client.send(Explain(run_id))
        parts = [why["summary"], question_in(self._family.client, why), why["advice"]]
        return "\n".join(map(output.one_line, filter(None, parts)))


def _leave(number: int, _: object) -> None:
    sys.exit(128 + number)


def _display(family: Family) -> Tree | Lines:
    if sys.stderr.isatty():
        from rich.console import Console

        from giveway.cli.live.tree import Tree

        console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
        if console.is_interactive and not console.options.ascii_only:
            return Tree(family, console)
    return Lines(family)


def _prepare_logging() -> None:
    root = logging.getLogger()
    if root.level == logging.WARNING:  # any other level is the flows' own choice
        root.setLevel(logging.INFO)
    for handler in root.handlers:
        # A run's records are shown from its log; `basicConfig` would print them a second time.
        if getattr(handler, "stream", None) in (sys.stdout, sys.stderr):
            handler.addFilter(lambda _: CURRENT.get() is None)
