"""Queues, with their going runs, their queued runs and those that ended today."""

from collections.abc import Mapping
from datetime import date, datetime, time
from functools import cached_property, partial
from itertools import chain

from typing_extensions import TypedDict

from giveway.common.errors import unknown
from giveway.common.status import QueueOrder
from giveway.operations.views import projects, runs
from giveway.operations.views.paging import Page, numbered_page
from giveway.operations.views.shapes import PAGE, TemplateData
from giveway.store import catalog, listings
from giveway.store.database import Sql

Name = tuple[str, str]  # A queue is known by its project's name and its own.

COUNTED = 10_000  # Today's runs are counted up to this.
_RECENT = 600  # seconds
_HOLDERS = 5_000  # This many runs are sorted into slots, and each further one counts as a slot.
_CHAIN_ENDS = 3  # This many runs are shown at each end of a long chain of loans.


class QueueTotals(TypedDict):
    project: str
    name: str
    slots: int
    order: QueueOrder
    going_count: int
    queued_count: int


class Queue(QueueTotals):
    going: list[runs.Run]
    queued: list[runs.Run]
    done_today: list[runs.Run]
    done_today_count: int


def every(
    sql: Sql,
    project: str | None = None,
    cursor: str | None = None,
    limit: int = PAGE,
    runs_shown: int = PAGE,
) -> Page[Queue]:
    """List queues by project and name. A plan's branch is listed only while it has runs."""
    wanted, listing = projects.filter_name(sql, project), QueueOverview(sql)
    view = partial(listing.view, shown=runs_shown)
    return numbered_page(listing.names(wanted), cursor, limit, partial(map, view))


def get(sql: Sql, project: str, name: str, runs_shown: int = PAGE) -> Queue:
    wanted, listing = projects.find(sql, project).name, QueueOverview(sql)
    if (wanted, name) not in listing.names():
        raise unknown("queue", name, (known for _, known in listing.names(wanted)))
    return listing.view((wanted, name), runs_shown)


def slots_for_one_more(sql: Sql, name: Name, lenders: Mapping[int, int]) -> int:
    """Return the number of slots with which a full queue would begin one more run."""
    own = catalog.queues(sql).get(name)
    slots = catalog.projects(sql)[name[0]].slots if own is None else own
    holders = listings.first_lenders(sql, *name, released=False, limit=_HOLDERS)
    return max(slots, len(_chains(holders, lenders, slots))) + 1


class QueueOverview:
    """The slots and the counts of all queues, read once."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self._projects = catalog.projects(sql)
        self._own_slots = catalog.queues(sql)
        self._fair = catalog.fair_queues(sql)
        self._counts = listings.live_counts(sql, "queue")
        self._midnight = datetime.combine(date.today(), time()).timestamp()

    @cached_property
    def _paused(self) -> set[Name]:
        return {name for name, flow in catalog.flows(self._sql).items() if flow.held}

    def names(self, project: str | None = None) -> list[Name]:
        known = self._own_slots.keys() | self._counts.keys()
        return sorted(name for name in known if project in (None, name[0]))

    def busy_first(self, project: str | None) -> list[Name]:
        """Put the queues with live runs first, and then those that have just been used."""
        since = datetime.now().timestamp() - _RECENT

        def rank(name: Name) -> int:
            return (
                0 if name in self._counts else 2 - listings.count_ended(self._sql, *name, since, 1)
            )

        return sorted(self.names(project), key=rank)

    def find(self, project: str, queue: str) -> Name:
        """Return a queue's name. One that was only a plan's branch is known by its ended runs."""
        name = projects.find(self._sql, project).name, queue
        if name not in self.names() and not listings.count_ended(self._sql, *name, 0, 1):
            raise unknown("queue", queue, (known for _, known in self.names(name[0])))
        return name

    def totals(self, name: Name) -> QueueTotals:
        project, queue = name
        own, counts = self._own_slots.get(name), self._counts.get(name, listings.LiveCount())
        return {
            "project": project,
            "name": queue,
            "slots": self._projects[project].slots if own is None else own,
            "order": QueueOrder.FAIR if name in self._fair else QueueOrder.FIFO,
            "going_count": counts.going,
            "queued_count": counts.queued,
        }

    def view(self, name: Name, shown: int) -> Queue:
        sql, totals = self._sql, self.totals(name)
        done = listings.count_ended(sql, *name, self._midnight)
        going = listings.going_ids(sql, *name, shown) if totals["going_count"] else []
        queued = listings.queued_ids(sql, *name, shown) if totals["queued_count"] else []
        ended = listings.ended_ids(sql, *name, self._midnight, shown) if done else []
        return {
            **totals,
            "going": runs.in_full(sql, going),
            "queued": runs.in_full(sql, queued),
            "done_today": runs.in_full(sql, ended),
            "done_today_count": done,
        }

    def by_slot(
        self, name: Name, lenders: Mapping[int, int], shown: int, skip: int = 0
    ) -> TemplateData:
        """Return who holds each slot, whom it is lent to, and who is in line.

        `lenders` gives the run on whose slot each borrower is now.
        """
        sql, totals = self._sql, self.totals(name)
        holders, away, line = {}, [], []
        if totals["going_count"]:
            holders = listings.first_lenders(sql, *name, released=False, limit=_HOLDERS)
        others = totals["going_count"] - len(holders)
        unsorted = others if len(holders) == _HOLDERS else 0
        if others > unsorted:
            away = list(listings.first_lenders(sql, *name, released=True, limit=shown))
        if totals["queued_count"]:
            line = listings.queued_ids(sql, *name, shown, skip)
        done = listings.ended_ids(sql, *name, self._midnight, shown)
        chains = _chains(holders, lenders, totals["slots"])
        drawn = [_ends(ids) for ids in chains[:shown]]
        summaries = runs.summaries(sql, chain(*drawn, away, line, done))
        found = {run["id"]: run for run in summaries}
        for run_id in line:
            found[run_id]["on_hold"] = (name[0], found[run_id]["flow"]) in self._paused
        return {
            **totals,
            "taken": [
                {"runs": [found[run_id] for run_id in ends], "left_out": len(ids) - len(ends)}
                for ids, ends in zip(chains, drawn, strict=False)
            ],
            # Only the runs that are shown are counted.
            "executing_count": sum(found[run]["executing"] for run in chain(*drawn)),
            "taken_count": len(chains) + unsorted,
            "away": [found[run_id] for run_id in away],
            "away_count": others - unsorted,
            "queued": [found[run_id] for run_id in line],
            "done_today": [found[run_id] for run_id in done],
            "done_today_count": listings.count_ended(sql, *name, self._midnight, COUNTED),
        }


def _chains(
    holders: Mapping[int, int | None], lenders: Mapping[int, int], slots: int
) -> list[list[int]]:
    """Return for each slot its holder, and then each run that it was lent on to."""
    borrowers = {lenders[run]: run for run in holders if lenders.get(run) in holders}
    borrowing = set(borrowers.values())
    chains = {}  # Each is filed under its last run.
    for run in holders:
        if run not in borrowing:
            ids = [run]
            while ids[-1] in borrowers:
                ids.append(borrowers[ids[-1]])
            chains[ids[-1]] = ids
    # A run that broke a stall, or whose lender no longer needs it, is on that slot with no loan.
    for last, ids in list(chains.items()):
        lender = holders[ids[0]]
        if len(chains) > slots and lender in chains and lender != last and last in chains:
            chains[last] = chains.pop(lender) + chains[last]
    return sorted(chains.values())


def _ends(ids: list[int]) -> list[int]:
    return ids if len(ids) <= 2 * _CHAIN_ENDS else ids[:_CHAIN_ENDS] + ids[-_CHAIN_ENDS:]
