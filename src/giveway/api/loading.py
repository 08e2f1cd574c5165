"""Finding and importing a user's flows. A file that does not load holds up no other."""

import importlib
import importlib.util
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from giveway.api.app import App, offering
from giveway.api.flow import Flow
from giveway.common.catalog import Catalog
from giveway.common.checks import storable
from giveway.common.errors import GivewayError, InvalidInput, NotFound, unknown
from giveway.operations import locating
from giveway.operations.client import Client
from giveway.workers import failures


@dataclass
class Loaded:
    """The apps that were found, all pointed at one database."""

    client: Client
    apps: list[App] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # each file's error

    def offering(self) -> tuple[list[Flow[..., Any]], Catalog]:
        flows, catalog = offering(self.apps)
        catalog.broken = self.broken
        return flows, catalog

    def flow(self, name: str, project: str | None = None) -> Flow[..., Any]:
        flows = [flow for flow in self.offering()[0] if project in (None, flow.app.project)]
        named = [flow for flow in flows if flow.name == name]
        if len(named) > 1:
            projects = ", ".join(sorted(flow.app.project for flow in named))
            raise InvalidInput(f"Flow {name!r} is in several projects ({projects}). Name one.")
        if named:
            return named[0]
        message = str(unknown("flow", name, {flow.name for flow in flows}))
        if not (flows or self.broken):
            message += " No flows were found in flows.py or flows/; --flows names another place."
        for file, error in self.broken.items():
            message += f"\n{file} does not load: {error}"
        raise NotFound(message)


def load(flows: str | None = None, db: str | None = None, *, create: bool = True) -> Loaded:
    """`flows` is a file, a folder or `pkg.module:app`; else flows.py and flows/ are used."""
    broken: dict[str, str] = {}
    if flows is not None and not Path(flows).exists():
        apps, folder = _from_module(flows), Path()
    else:
        folder, files = flow_files(flows)
        sys.path.insert(0, str(folder))
        apps = [app for file in files for app in _from_file(file, folder, broken)]
    apps = list(dict.fromkeys(apps))
    for app in apps:
        # A file that failed half way may have registered flows with an app that others share.
        app.flows = {name: flow for name, flow in app.flows.items() if flow.spec.file not in broken}
    _refuse_namesakes(apps)
    client = Client(_database(apps, db, folder), create=create)
    for app in apps:
        app.use(client)
    return Loaded(client, apps, broken)


def flow_files(flows: str | None) -> tuple[Path, list[Path]]:
    """The folder that the files are imported from, and the files."""
    place = Path(flows or ".").resolve()
    if place.is_file():
        return place.parent, [place]
    if flows is not None and place.name != "flows" and not _standard_files(place):
        return place, _files_in(place)
    root = place.parent if flows is not None and place.name == "flows" else place
    return root, _files_in(place) if root != place else _standard_files(root)


def _standard_files(root: Path) -> list[Path]:
    return [*filter(Path.is_file, [root / "flows.py"]), *_files_in(root / "flows")]


def _files_in(folder: Path) -> list[Path]:
    found = sorted(folder.glob("*.py"))
    return [file for file in found if file.name == "__init__.py" or file.name[0] not in "._"]


def _from_file(file: Path, folder: Path, broken: dict[str, str]) -> list[App]:
    try:
        return _apps_in(_import(file, folder))
    except (Exception, SystemExit) as error:
        broken[storable(str(file.resolve()))] = _import_error(error, file)
        return []


def _import(file: Path, folder: Path) -> ModuleType:
    """Under the name that the user's other files would import it by, so it is loaded once."""
    if file.parent != folder and str(file.parent) not in sys.path:
        sys.path.insert(1, str(file.parent))  # its neighbours may be imported by their bare names
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(file) and module.__name__ != "__main__":
            return module
    parts = file.relative_to(folder).with_suffix("").parts
    is_package = (file.parent / "__init__.py").exists() and file.parent != folder
    name = ".".join(parts).removesuffix(".__init__") if is_package else file.stem
    if is_package:
        return importlib.import_module(name)
    if name in sys.modules or name in sys.stdlib_module_names:
        name = f"giveway_flows_{name}"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise InvalidInput("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if file.parent != folder:
        sys.modules.setdefault(".".join(parts), module)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        for alias in (name, ".".join(parts)):
            if sys.modules.get(alias) is module:
                del sys.modules[alias]
        raise
    return module


def _import_error(error: BaseException, file: Path) -> str:
    """One line, with the place in the user's file."""
    import traceback

    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    if isinstance(error, SyntaxError) and error.filename == str(file):
        return f"line {error.lineno}: {type(error).__name__}: {error.msg}"
    return (f"line {lines[-1]}: " if lines else "") + failures.headline(error)


def _from_module(target: str) -> list[App]:
    name, _, attribute = target.partition(":")
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise NotFound(f"There is no file or folder {target!r} to load flows from.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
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
    values = list(vars(module).values())
    return [v.app if isinstance(v, Flow) else v for v in values if isinstance(v, App | Flow)]


def _refuse_namesakes(apps: list[App]) -> None:
    files: dict[tuple[str, str], str | None] = {}
    for app in apps:
        for name, flow in app.flows.items():
            if files.setdefault((app.project, name), flow.spec.file) != flow.spec.file:
                raise InvalidInput(
                    f"Two flows are named {name!r}: in {files[app.project, name]} and in "
                    f"{flow.spec.file}. Give one of them another `name`."
                )


def _database(apps: list[App], given: str | None, folder: Path) -> str:
    named = {app.db for app in apps if app.names_its_database}
    if given or not (named or apps):
        return locating.database(given, folder)
    if len(named) > 1:
        raise InvalidInput(
            f"The apps name several databases ({', '.join(sorted(named))}). Choose one with --db."
        )
    return named.pop() if named else apps[0].db
