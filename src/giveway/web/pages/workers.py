"""Workers: what each serves and executes, its runners, and the flows that none of them serves."""

from fastapi import APIRouter, Response

from giveway import operations
from giveway.operations.views import flows, runs
from giveway.web.requests import PageRoute, Visiting

router = APIRouter(route_class=PageRoute)

_RUNS_OF_EACH = 3
_RUNNERS, _LEAST_RUNNERS = 300, 10  # The workers share this many rows, but each gets the least.


@router.get("/workers")
def list_workers(visit: Visiting) -> Response:
    workers = [dict(worker) for worker in operations.workers.every(visit.context)]
    with visit.context.client.reading() as sql:
        for worker in workers:
            worker["executing"] = runs.summaries(sql, worker["runs"][:_RUNS_OF_EACH])
            busy_first = sorted(worker["runners"], key=lambda it: (not it["runs"], it["pid"]))
            worker["shown_runners"] = busy_first[: max(_RUNNERS // len(workers), _LEAST_RUNNERS)]
        known = flows.every(sql)["items"]
    unserved = operations.workers.unserved(workers, known)
    codeless = operations.workers.unserved([it | {"queues": None} for it in workers], unserved)
    missing = {flow["id"] for flow in codeless}
    return visit.page("workers.html", workers=workers, unserved=unserved, missing=missing)
