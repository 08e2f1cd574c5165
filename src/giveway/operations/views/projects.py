"""Projects."""

from giveway.common.errors import unknown
from giveway.operations.views.shapes import View
from giveway.store import catalog
from giveway.store.database import Sql


def every(sql: Sql) -> View:
    return {"items": [row._asdict() for row in catalog.projects(sql).values()], "next": None}


def get(sql: Sql, name_or_id: str) -> View:
    return find(sql, name_or_id)._asdict()


def find(sql: Sql, name_or_id: str) -> catalog.Project:
    known = catalog.projects(sql)
    by_id = {str(row.id): row for row in known.values()}
    found = known.get(name_or_id) or by_id.get(name_or_id)
    if found is None:
        raise unknown("project", name_or_id, known)
    return found
