"""Projects."""

from typing_extensions import TypedDict

from giveway.common.errors import unknown
from giveway.operations.views.paging import Page
from giveway.operations.views.shapes import view_of
from giveway.store import catalog
from giveway.store.database import Sql


class Project(TypedDict):
    id: int
    name: str
    slots: int
    default_flow: str | None


def every(sql: Sql) -> Page[Project]:
    return {"items": [view_of(Project, it) for it in catalog.projects(sql).values()], "next": None}


def get(sql: Sql, name_or_id: str) -> Project:
    return view_of(Project, find(sql, name_or_id))


def find(sql: Sql, name_or_id: str) -> catalog.Project:
    known = catalog.projects(sql)
    by_id = {str(row.id): row for row in known.values()}
    found = known.get(name_or_id) or by_id.get(name_or_id)
    if found is None:
        raise unknown("project", name_or_id, known)
    return found


def with_flows(sql: Sql) -> set[str]:
    return {project for project, _ in catalog.flows(sql)}


def filter_name(sql: Sql, name_or_id: str | None) -> str | None:
    """Return the name of the project that a listing is limited to, if there is one."""
    return None if name_or_id is None else find(sql, name_or_id).name
