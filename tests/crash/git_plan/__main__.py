"""Runs the example's plans until so many kills: `PYTHONPATH=tests python -m crash.git_plan`."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing, nullcontext, redirect_stdout
from pathlib import Path

from support import postgres
from support.site import Site

from crash.git_plan import plans
from crash.git_plan.trial import EXAMPLE, Trial


def carry_out(cluster, seed, example):
    """Return a finished trial of the large plan. Exit if it has a violation."""
    folder = Path(tempfile.mkdtemp(prefix="giveway-git-plan-"))
    print(f"Seed {seed} is in {folder}.", file=sys.stderr)
    os.environ["GIVEWAY_ARTIFACT_STORE"] = store = str(folder / "files")
    site = Site(folder, postgres.new_schema(cluster) if cluster else str(folder / "giveway.db"))
    site.env |= {"GIVEWAY_LEASE": "2", "GIVEWAY_ARTIFACT_STORE": store}
    with (folder / "trial.log").open("w", buffering=1) as log, redirect_stdout(log), closing(site):
        trial = Trial(site, plans.LARGE, seed, example)
        while not trial.is_done:
            trial.strike_at_random()
        found = plans.violations(trial.finish())
    if found:
        sys.exit("\n".join(found))
    shutil.rmtree(folder)
    return trial


def main(database, kills, seed, example):
    victims, moments, counts = Counter(), Counter(), Counter()
    with postgres.cluster() if database == "postgres" else nullcontext() as cluster:
        while victims.total() < kills:
            trial = carry_out(cluster, seed + counts["trials"], example)
            victims += trial.kills
            moments += trial.moments
            counts += trial.counts + Counter(trials=1)
            figures = {"kills": victims.total(), "victims": victims, "moments": moments, **counts}
            print(json.dumps(figures), flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
parser.add_argument("--kills", type=int, default=50)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--example", type=Path, default=EXAMPLE, help="an edited copy of the example")
main(**vars(parser.parse_args()))
