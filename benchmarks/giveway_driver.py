"""giveway on its defaults: a client, and a worker in another process."""

import time

import giveway
from benchmarks import driving as d
from benchmarks.rig import WORKERS, rig

WORKLOADS = [
    "drain",
    "bulk",
    "steps",
    "fanout",
    "latency",
    "handoff",
    "cpu",
    "nested1",
    "nested4",
    "idle",
]


def measure(site, workload, n):
    if workload == "idle":
        if "://" in site.app.db:
            time.sleep(4)  # the process that renews the lease loads its driver when first due
        return d.idle(site.worker.pid, n)
    if workload == "latency":
        return d.latency(n, lambda i: site.result(site.flows["noop"].start(i)))
    if workload == "handoff":
        return site.handoff(n)
    if workload in d.NESTED:
        return nested(site, workload)
    return fanout(site, n) if workload == "fanout" else throughput(site, workload, n)


def throughput(site, workload, n):
    flow = site.flows[{"steps": "three_steps", "cpu": "busy"}.get(workload, "noop")]
    started = d.now()
    if workload == "bulk":
        runs = flow.start_many({"i": i} for i in range(n))
    else:
        runs = [flow.start(i) for i in range(n)]
    site.result(runs[-1])
    d.until(lambda: flow.status is giveway.FlowStatus.IDLE)
    measured = d.rate(n, started)
    d.verify("results", giveway.gather(runs), list(range(n)))
    if workload == "steps":
        d.verify("stored steps", len(runs[-1].steps()), 3)
    return measured


def fanout(site, n):
    started = d.now()
    totals = [
        site.result(run) for run in [site.flows["parent"].start(d.CHILDREN) for _ in range(n)]
    ]
    measured = d.rate(n * (d.CHILDREN + 1), started)
    d.verify("results", totals, [sum(range(d.CHILDREN))] * n)
    return measured


def nested(site, workload):
    parents, children = d.NESTED[workload]
    parent = site.flows["parent"]
    site.set_slots(0)  # so that the parents fill the queue together
    runs = parent.start_many([{"children": children}] * parents)
    site.set_slots(parents)
    return d.nested(
        workload, lambda: parent.status is giveway.FlowStatus.IDLE, lambda: giveway.gather(runs)
    )


def main():
    parser = d.arguments(WORKLOADS)
    parser.add_argument("--worker", choices=WORKERS, default="command")
    args = parser.parse_args()
    with rig(args.db, d.slots_for(args.workload, args.n), args.worker) as site:
        measured = measure(site, args.workload, args.n)
    d.report(measured)


if __name__ == "__main__":
    main()
