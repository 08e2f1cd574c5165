"""Choosing the project of a page that shows one at a time."""

from giveway.operations.views import projects
from giveway.web.requests import Visit


def shown(visit: Visit) -> str:
    """Return the project that the query names, or else one that has flows."""
    if (project := visit.project()) is not None:
        return project
    used = visit.context.read(projects.with_flows)
    return "default" if "default" in used else min(used, default="default")
