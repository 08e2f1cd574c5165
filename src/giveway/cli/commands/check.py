"""`giveway check`."""

import re
from collections.abc import Iterator
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from giveway.cli import output
from giveway.cli.options import Flows, Json
from giveway.common.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from giveway.app import App

commands = typer.Typer()

Report = dict[str, Any]

_NUMBERED = re.compile(r"^line (\d+): ", re.MULTILINE)


@commands.command()
def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILES]...", help="Files or folders. Default: all flow files."),
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of YAML flows, for editors.")
    ] = False,
    as_json: Json = False,
    flows: Flows = None,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Look for mistakes in flow files. Python files are imported; no database is touched."""
    if schema:
        from giveway.yaml_flows.format import json_schema

        output.write_json(json_schema())
        return
    with output.stdout_to_stderr():
        reports = _by_project(files, flows, db) if files else _reports(flows, [], db)
    if not any(report["flows"] or report["errors"] for report in reports) and not (
        files and reports
    ):
        from giveway.api import flow_files

        raise NotFound(flow_files.none_found())
    if as_json:
        output.write_json({"items": reports, "next": None})
    else:
        for report in reports:
            _show(report)
    if any(report["errors"] for report in reports):
        raise typer.Exit(1)


def _by_project(paths: list[Path], flows: str | None, db: str | None) -> list[Report]:
    """Check each file beside the rest of its project, whose steps and flows it may name."""
    from giveway.api import flow_files

    projects: dict[str | None, list[Path]] = {}
    for path in paths:
        if not path.exists():
            raise NotFound(f"There is no file or folder {str(path)!r}.")
        is_folder = path.is_dir()
        for file in flow_files.find(str(path))[1] if is_folder else [path.resolve()]:
            home = flow_files.home_of(file)
            own = str(home) if flow_files.standard_files(home) else None
            projects.setdefault(flows or own, []).append(file)
    if len(projects) <= 1:
        return [
            report for place, files in projects.items() for report in _reports(place, files, db)
        ]
    from concurrent.futures import ProcessPoolExecutor

    # Each project needs its own process, since all of them have a module named `flows`.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        jobs = [pool.submit(_reports, place, files, db) for place, files in projects.items()]
        return [report for job in jobs for report in job.result()]


def _reports(flows: str | None, wanted: list[Path], db: str | None) -> list[Report]:
    from giveway.api import flow_files
    from giveway.loading import loader

    folder, files, apps = loader.locate(flows)
    beside = [f for parent in {f.parent for f in wanted} for f in flow_files.files_in(parent)]
    beside = list(filter(flow_files.is_yaml, beside)) if not files else []
    every = {flow_files.file_key(file): file for file in [*wanted, *beside, *files]}
    loaded = loader.load_files(folder, sorted(every.values()), apps, db=db, create=False)
    names: dict[str, list[str]] = {flow_files.file_key(file): [] for file in wanted or files}
    for flow in loaded.declarations()[0]:
        if not wanted or flow.spec.file in names:
            names.setdefault(str(flow.spec.file), []).append(flow.name)
    errors = {file: _errors(loaded.broken.get(file, "")) for file in names}
    for file, error in _found_on_first_use(loaded.apps):
        if not wanted or file in errors:
            errors.setdefault(file, []).append(error)
    return [
        {"file": file, "flows": names.get(file, []), "errors": found}
        for file, found in errors.items()
    ]


def _found_on_first_use(apps: "list[App]") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the mistakes in type hints and rate limits, which loading skips."""
    import inspect

    from giveway.api import flow_files

    for app in apps:
        uses: list[tuple[Any, str]] = [(step, "code") for step in app.steps.values()]
        parts = ("parameters.codec.adapter", "results.adapter")
        for owner, part in [*uses, *product(app.flows.values(), parts)]:
            try:
                attrgetter(part)(owner)
            except InvalidInput as error:
                code = inspect.unwrap(owner.function).__code__
                mistake = {"line": code.co_firstlineno, "message": str(error)}
                yield flow_files.file_key(Path(code.co_filename)), mistake


def _errors(text: str) -> list[dict[str, Any]]:
    unnumbered, *rest = _NUMBERED.split(text)
    found = [(None, unnumbered), *zip(map(int, rest[::2]), rest[1::2], strict=True)]
    return [{"line": line, "message": message.strip()} for line, message in found if message]


def _show(report: Report) -> None:
    file = Path(report["file"])
    shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    for error in report["errors"]:
        line = "" if error["line"] is None else f", line {error['line']}"
        output.remark(f"{shown}{line}: {error['message']}")
    if not report["errors"]:
        output.write(f"{shown}: ok ({', '.join(report['flows']) or 'no flows'})")
