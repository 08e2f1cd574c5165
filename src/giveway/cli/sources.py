"""The files that the flows were loaded from: noticing an edit, and loading their old text again."""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from giveway.api import importing, loading
from giveway.common import sources

_MIN_REST = 0.5  # seconds between looks
_REST_PER_LOOK = 1500  # times the processor time of one, so that many files cost no more than few
_SETTLE = 0.1  # seconds for which files must stay the same, as a checkout writes one after another
_MAX_KEPT = 2**24  # bytes of one file

Stamps = dict[Path, tuple[int, int, int] | None]


class Snapshot(NamedTuple):
    """One version of the flows' own files."""

    folder: Path
    flow_files: list[Path] | None  # None if the flows are in a module
    modules: dict[str, str]  # their files, by name
    texts: dict[str, bytes]
    broken: list[str]

    def load(self, flows: str | None, db: str | None) -> loading.Loaded:
        sources.loaded.update(self.texts)
        sys.meta_path.insert(0, self)
        if self.flow_files is None:
            return loading.load(flows, db)
        return loading.load_files(self.folder, self.flow_files, db=db)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (file := self.modules.get(name)) not in self.texts:
            return None
        loader = importing.Uncached(name, str(file))
        return importlib.util.spec_from_file_location(name, file, loader=loader)


class Sources:
    """The flow files, and the modules of the same folder that they import."""

    def __init__(self, flows: str | None, *, keeps_text: bool = False) -> None:
        self._keeps_text = keeps_text
        self._is_module = flows is not None and not Path(flows).exists()
        # By absolute paths, as a step may change the working directory.
        self._flow_files: Callable[[], list[Path]]
        if flows is None:
            self._folder = loading.flow_files(None)[0]
            self._flow_files = lambda: loading.standard_files(self._folder)
        elif (place := Path(flows).resolve()).exists():
            self._folder = loading.flow_files(flows)[0]
            self._flow_files = lambda: loading.flow_files(str(place))[1]
        else:  # a module
            self._folder, self._flow_files = Path.cwd(), list
        self._modules: dict[str, Path] = {}
        self._stamps = self._look()  # before they are read, so that no edit is missed
        self._first_files = list(self._stamps)
        for file in self._first_files:
            self._keep(file)

    @contextmanager
    def noting_imports(self) -> Iterator[None]:
        """By a finder, since `sys.modules` lacks the very module whose repair is awaited."""
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        places = [place for place in path or sys.path if self._is_own(place)]
        spec = PathFinder.find_spec(name, places) if places else None
        if spec is not None and spec.origin is not None:
            file = self._modules[name] = Path(spec.origin)
            self._stamps.setdefault(file, _stamp(file))
            if file.suffix == ".py":
                self._keep(file)

    def flow_files(self) -> list[str]:
        return [loading.file_key(file) for file in self._first_files]

    def snapshot(self, broken: list[str]) -> Snapshot:
        files = None if self._is_module else self._first_files
        modules = {name: str(file) for name, file in self._modules.items()}
        return Snapshot(self._folder, files, modules, sources.loaded, broken)

    def rest(self) -> float:
        """Seconds until the next look is due."""
        return max(_MIN_REST, self._cost * _REST_PER_LOOK)

    def has_changed(self) -> bool:
        """Whether there has been an edit since the last call."""
        if (stamps := self._look()) == self._stamps:
            return False
        time.sleep(_SETTLE)
        if self._look() != stamps:
            return False
        for file, stamp in stamps.items():
            if file.suffix == ".py" and stamp != self._stamps.get(file):
                # Python would take it for current after an edit of the same second and size.
                with suppress(OSError):
                    Path(importlib.util.cache_from_source(str(file))).unlink()
        self._stamps = stamps
        return True

    def _keep(self, file: Path) -> None:
        with suppress(OSError):
            if self._keeps_text and len(text := sources.read(file, _MAX_KEPT)) < _MAX_KEPT:
                sources.loaded[str(file)] = text

    def _is_own(self, place: str) -> bool:
        folder = Path(place)
        return folder.is_relative_to(self._folder) and "site-packages" not in folder.parts

    def _look(self) -> Stamps:
        began = time.thread_time()
        files: list[Path] = []
        with suppress(OSError):
            files = self._flow_files()
        stamps = {file: _stamp(file) for file in (*files, *self._modules.values())}
        self._cost = time.thread_time() - began
        return stamps


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
