"""Workers: what each serves and executes, its runners, and the flows that none of them serves."""

from collections import defaultdict

from fastapi import APIRouter, Response

from giveway import operations
from giveway.operations.views import flows, runs
from giveway.operations.views.shapes import View
from giveway.web.requests import PageRoute, Visiting

router = APIRouter(route_class=PageRoute)

_RUNS_OF_EACH = 3
_RUNNERS = 300  # The workers share this many rows.


@router.get("/workers")
def list_workers(visit: Visiting) -> Response:
    workers = [dict(worker) for worker in operations.workers.every(visit.context)]
    having: dict[tuple[str, str], list[View]] = defaultdict(list)
    with visit.context.client.reading() as sql:
        for worker in workers:
            worker["executing"] = runs.summaries(sql, worker["runs"][:_RUNS_OF_EACH])
            busy_first = sorted(worker["runners"], key=lambda it: (not it["runs"], it["pid"]))
            worker["shown_runners"] = busy_first[: max(_RUNNERS // len(workers), 10)]
            if worker["status"] == "working" and worker["escorts"] is None:
                for flow in worker["flows"]:
                    having[flow["project"], flow["name"]].append(worker)
        known = flows.every(sql)["items"]
    unserved = [
        {**flow, "has_worker": bool(its)}
        for flow in known
        for its in [having[flow["project"], flow["name"]]]
        if not any(it["queues"] is None or flow["queue"] in it["queues"] for it in its)
    ]
    return visit.page("workers.html", workers=workers, unserved=unserved)
