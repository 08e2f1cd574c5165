"""Retiring the flows that have gone from the workers' code, and forgetting their load errors."""

from collections.abc import Sequence
from pathlib import Path

from giveway.common.catalog import Catalog
from giveway.scheduler.unit_of_work import UnitOfWork
from giveway.store import catalog, retired_flows


def review(uow: UnitOfWork, offered: Sequence[Catalog], replaced: Catalog | None = None) -> None:
    """Retire each flow that no worker offers, although one would if it still existed.

    `replaced` is what a worker offered before its reload. A flow whose worker is merely down stays.
    """
    specs = [spec for its in offered for spec in its.flows]
    served = {(spec.project, spec.name) for spec in specs}
    loaded = {(spec.project, spec.file) for spec in specs if spec.file}
    broken = {file for its in offered for file in its.broken}
    dropped = {(spec.project, spec.name) for spec in replaced.flows} if replaced else set()
    # A missing file counts as deleted only where its neighbours show that this is its machine.
    folders = {Path(file).parent for file in {file for _, file in loaded} if Path(file).exists()}

    def is_deleted(file: str | None) -> bool:
        return file is not None and Path(file).parent in folders and not Path(file).exists()

    before = retired_flows.every(uow.sql)
    after = before - served
    for name, spec in uow.specs.items():
        if name in served or spec.file in broken:
            continue
        if name in dropped or (spec.project, spec.file) in loaded or is_deleted(spec.file):
            after.add(name)
            if (flow := uow.state.flow(*name)).import_error is not None:
                flow.import_error = None
                catalog.save_flow(uow.sql, spec)
    if after != before:
        retired_flows.save(uow.sql, after)
    errors = catalog.load_errors(uow.sql)
    left = {file: error for file, error in errors.items() if file in broken or not is_deleted(file)}
    if left != errors:
        catalog.save_load_errors(uow.sql, left)
