"""Asking the scheduler about its workers and its loans."""

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from giveway.common.commands import Loans, Workers
from giveway.operations.client import Client
from giveway.operations.context import Context
from giveway.operations.views.shapes import View


def every(context: Context) -> list[View]:
    return list(context.client.send(Workers()))


def unserved(workers: Iterable[View], flows: Iterable[View]) -> list[View]:
    """Return the flows that no lasting worker both has and serves the queue of.

    A queue's template counts as served if it can give the name of a served queue.
    """
    queues: dict[tuple[str, str], list[list[str] | None]] = {}
    for worker in workers:
        if worker["status"] == "working" and worker["escorts"] is None:
            for flow in worker["flows"]:
                queues.setdefault((flow["project"], flow["name"]), []).append(worker["queues"])

    def is_served(flow: View) -> bool:
        offers = queues.get((flow["project"], flow["name"]), ())
        pattern = "*".join(map(glob.escape, re.split(r"\{.*?\}+", flow["queue"])))
        return any(
            served is None or any(fnmatchcase(name, pattern) for name in served)
            for served in offers
        )

    return [flow for flow in flows if not is_served(flow)]


def lenders(context: Context) -> dict[int, int]:
    """Return the id of the run whose slot each borrowing run is on."""
    return dict(context.client.send(Loans()))


def has_scheduler(client: Client) -> bool:
    if (connection := client.coordinator.connect()) is not None:
        connection.close()
    return connection is not None
