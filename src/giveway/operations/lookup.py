"""Finding what a user means by an id, or by a name without its project."""

from collections.abc import Collection, Iterable

from giveway.common.errors import InvalidInput, unknown
from giveway.operations import views
from giveway.operations.context import Context
from giveway.store import catalog, subscribers


def project(context: Context, name_or_id: str) -> str:
    return context.read(views.projects.find, name_or_id).name


def flow(
    context: Context, given_project: str | None, name: str, *, or_id: bool = False
) -> tuple[str, str]:
    """Return the names of the flow's project and of the flow."""
    if given_project and (given_project, name) in context.flows:
        return given_project, name
    wanted = given_project and project(context, given_project)
    known = {
        key: one for key, one in context.read(catalog.flows).items() if wanted in (None, key[0])
    }
    found = [key for key in known if key[1] == name]
    found = found or [key for key, one in known.items() if or_id and str(one.id) == name]
    if not found:
        raise unknown("flow", name, {its for _, its in known})
    only_project("Flow", name, [its for its, _ in found])
    return found[0]


def queue_names(context: Context) -> Collection[tuple[str, str]]:
    """Return the project and the name of each declared queue."""
    return context.read(catalog.queues).keys()


def project_of_subscriber(context: Context, name: str) -> str | None:
    known = context.read(subscribers.every)
    having = [one.project for one in known if name in (one.name, one.full_name)]
    return only_project("Subscriber", name, having)


def project_of_tasks(context: Context, task_ids: Iterable[int | None]) -> str | None:
    """Return the project of the first task. A script that files a blocker need not know it."""
    first = next(filter(None, task_ids), None)
    return None if first is None else context.read(views.tasks.row_of, first).project


def only_project(noun: str, name: str, having: Iterable[str]) -> str | None:
    """Return the one project that has something of this name, and refuse several."""
    names = sorted(set(having))
    if len(names) > 1:
        raise InvalidInput(
            f"{noun} {name!r} is in several projects ({', '.join(names)}). "
            "Choose one with --project, or with `project` in a call."
        )
    return names[0] if names else None
