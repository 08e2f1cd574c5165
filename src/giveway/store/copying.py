"""Copying a whole database, as of one moment, into an empty one of either kind."""

from giveway.common.errors import Refused
from giveway.store.database import Sql, scalar

# What only makes sense while the processes of one database talk is left behind, and so are
# the lengths of long queues, which the next scheduler counts again.
_NAMES = """meta projects queues flows runs params outcomes waits events logs tasks relations
    schedules subscribers rates users tokens inbox attempts lookups failed_deliveries"""
_TABLES = [f"giveway_{name}" for name in _NAMES.split()]
_SEEDED = ("giveway_meta", "giveway_projects")  # a new database has rows in these


def copy(source: Sql, target: Sql, target_name: str) -> dict[str, int]:
    """Answers the number of rows in each table."""
    for table in _TABLES:
        if table in _SEEDED:
            target.run(f"DELETE FROM {table}")
        elif target.row(f"SELECT 1 FROM {table} LIMIT 1"):
            raise Refused(f"{target_name} is in use already. Copy into an empty database.")
    counts = {}
    for table in _TABLES:
        columns = source.columns(table)
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        rows = source.stream(f"SELECT {names} FROM {table}")
        target.run_many(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)
        counts[table.removeprefix("giveway_")] = scalar(target, f"SELECT count(*) FROM {table}")
    target.renumber()
    return counts
