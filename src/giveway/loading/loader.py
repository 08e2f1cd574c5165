"""Finding and loading a user's flows. A file that does not load holds up no other."""

import importlib
import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from giveway import operations
from giveway.api import flow_files, importing
from giveway.api.flow import Flow
from giveway.api.flow_files import SUFFIXES, file_key, is_yaml
from giveway.api.registry import declarations
from giveway.api.step import Step
from giveway.app import App
from giveway.common.catalog import Catalog
from giveway.common.errors import GivewayError, InvalidInput, NotFound, unknown
from giveway.operations import locating
from giveway.operations.client import Client
from giveway.workers.runtime import failures


@dataclass
class Loaded:
    """The apps that were found, all pointed at one database."""

    client: Client
    apps: list[App] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # This has each file's error.

    def declarations(self) -> tuple[list[Flow[..., Any]], Catalog]:
        flows, catalog = declarations(self.apps)
        catalog.broken = self.broken
        return flows, catalog

    def flow(self, name: str, project: str | None = None) -> Flow[..., Any]:
        flows = [flow for flow in self.declarations()[0] if project in (None, flow.app.project)]
        named = [flow for flow in flows if flow.name == name]
        if operations.lookup.only_project("Flow", name, [flow.app.project for flow in named]):
            return named[0]
        noun = "flow in the files that load" if self.broken else "flow"
        message = str(unknown(noun, name, {flow.name for flow in flows}))
        if any(name in app.steps for app in self.apps):
            message += f" {name!r} is a step, which only a flow can call."
        elif name.lower().endswith(SUFFIXES):
            message += f" Give a flow's name, and its file as `--flows {name}`."
        elif not (flows or self.broken):
            message += f" {flow_files.none_found()}"
        for file, error in self.broken.items():
            message += f"\n{file} does not load: {error}"
        raise NotFound(message)


def load(flows: str | None = None, db: str | None = None, *, create: bool = True) -> Loaded:
    """Load a file, a folder or `pkg.module:app`, or by default flows.py and flows/."""
    return load_files(*locate(flows), db=db, create=create)


def locate(flows: str | None) -> tuple[Path, list[Path], list[App]]:
    """Return the project's folder, its flow files, and the apps that `pkg.module:app` names."""
    if flows and (folder := flow_files.folder_of_module(flows)):
        return folder, [], _from_module(flows, folder)
    return *flow_files.find(flows), []


def load_files(
    folder: Path,
    files: list[Path],
    apps: Iterable[App] = (),
    *,
    db: str | None = None,
    create: bool = True,
) -> Loaded:
    broken: dict[str, str] = {}
    found = [app for f in files if not is_yaml(f) for app in _from_file(f, folder, broken)]
    apps = list(dict.fromkeys([*apps, *found]))
    yaml_files = [file for file in files if is_yaml(file)]
    loaded_by_apps = {file for app in apps for file in app.yaml_files}
    yaml_files += sorted(loaded_by_apps - {file.resolve() for file in yaml_files})
    _remove_stale_flows(apps, broken)
    broken |= _name_clashes(apps)
    _remove_stale_flows(apps, broken)
    loaded = Loaded(Client(_database(apps, db, folder), create=create), apps, broken)
    if yaml_files:
        _add_yaml(loaded, yaml_files)
    for app in apps:
        app.use(loaded.client)
    return loaded


def _from_file(file: Path, folder: Path, broken: dict[str, str]) -> list[App]:
    try:
        with importing.loading_flows():
            return _apps_in(importing.import_file(file, folder))
    except (Exception, SystemExit) as error:
        broken[file_key(file)] = importing.describe(error, file)
        return []


def _add_yaml(loaded: Loaded, files: list[Path]) -> None:
    from giveway.yaml_flows import linking

    def apps_of(project: str) -> list[App]:
        if all(app.project != project for app in loaded.apps):
            loaded.apps.append(App(loaded.client.location, project))
        return [app for app in loaded.apps if app.project == project]

    count = len(loaded.apps)
    errors = linking.add_flows(files, apps_of)
    loaded.broken |= {file_key(file): error for file, error in errors.items()}
    loaded.apps[count:] = [app for app in loaded.apps[count:] if app.flows]


def _from_module(target: str, folder: Path) -> list[App]:
    name, _, attribute = target.partition(":")
    missing = NotFound(f"There is no file, folder or module {target!r} to load flows from.")
    if name.lower().endswith(SUFFIXES) or not all(map(str.isidentifier, name.split("."))):
        raise missing
    importing.make_importable(folder)
    try:
        with importing.loading_flows():
            module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise GivewayError(
            f"The flows at {target!r} do not load: {failures.headline(error)}"
        ) from None
    if not attribute:
        return _apps_in(module)
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        apps = [key for key, value in vars(module).items() if isinstance(value, App)]
        raise unknown(f"app in {name}", attribute, apps)
    return [app]


def _apps_in(module: ModuleType) -> list[App]:
    # `isinstance` would make a lazy object, such as another framework's settings, load itself.
    ours = [v for v in list(vars(module).values()) if issubclass(type(v), App | Flow | Step)]
    return [value if isinstance(value, App) else value.app for value in ours]


def _remove_stale_flows(apps: list[App], broken: dict[str, str]) -> None:
    """Remove the flows of files that failed half way, and YAML flows of an earlier load."""
    for app in apps:
        app.remove_flows(lambda f: f.spec.file in broken or is_yaml(Path(f.spec.file or "")))


def _name_clashes(apps: list[App]) -> dict[str, str]:
    """Return an error for both files of a flow that is defined twice."""
    first: dict[tuple[str, str], Flow[..., Any]] = {}
    errors = {}
    for flow in (flow for app in apps for flow in app.flows.values()):
        other = first.setdefault((flow.app.project, flow.name), flow)
        for one, two in ((flow, other), (other, flow)) if other.spec.file != flow.spec.file else ():
            errors[str(one.spec.file)] = (
                f"line {inspect.unwrap(one.function).__code__.co_firstlineno}: A flow in "
                f"{two.spec.file} is named {flow.name!r} too. Give one another `name`."
            )
    return errors


def _database(apps: list[App], given: str | None, folder: Path) -> str:
    named = {app.db for app in apps if app.names_its_database}
    if given or not (named or apps):
        return locating.database(given, folder)
    if len(named) > 1:
        raise InvalidInput(
            f"The apps name several databases ({', '.join(sorted(named))}). Choose one with --db."
        )
    return named.pop() if named else apps[0].db
