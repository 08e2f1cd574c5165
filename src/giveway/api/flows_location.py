"""The variables that lead a `giveway` command in a step to its worker's flows.

Without them it would import the flows of whatever folder the step runs in.
"""

import os
from functools import cache
from pathlib import Path

from giveway.api import loading


def variables_for(flows: str | None) -> dict[str, str]:
    """For a worker that is given `flows` in the present folder."""
    if flows and (folder := loading.folder_of_module(flows)):
        return _variables(flows, folder)
    folder, files = loading.flow_files(flows)
    # A folder that is named and has no flows.py or flows/ would have all its files imported.
    place = Path(flows).resolve() if flows else folder if files else os.devnull
    return _variables(str(place), folder)


@cache
def variables_without_supervisor(file: str | None) -> dict[str, str]:
    """For a flow of that file under `app.worker()`. It may be a script, which is not imported."""
    folder = loading.home_of(Path(file or os.devnull))
    is_standard = any(loading.file_key(each) == file for each in loading.standard_files(folder))
    return _variables(str(folder) if is_standard else os.devnull, folder)


def _variables(flows: str, folder: Path) -> dict[str, str]:
    return {"GIVEWAY_FLOWS": flows, loading.FOLDER_VARIABLE: str(folder)}
