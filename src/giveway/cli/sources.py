"""Noticing that the files which the flows were loaded from have changed."""

import hashlib
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path

from giveway.api import loading

_MIN_REST = 0.5  # seconds between looks
_REST_PER_LOOK = 1500  # times the processor time of one, so that many files cost no more than few
_SETTLE = 0.1  # seconds for which files must stay the same, as a checkout writes one after another

Stamps = dict[Path, tuple[int, int, int] | None]


class Sources:
    """The flow files, and the modules of the same folder that they import."""

    def __init__(self, flows: str | None) -> None:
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
        self._modules: set[Path] = set()
        self._stamps = self._look()  # before they are read, so that no edit is missed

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
            self._modules.add(file := Path(spec.origin))
            self._stamps.setdefault(file, _stamp(file))

    def rest(self) -> float:
        """Seconds until the next look is due."""
        return max(_MIN_REST, self._cost * _REST_PER_LOOK)

    def change(self) -> str | None:
        """If there has been one since the last call, a name for the files as they are now."""
        if (stamps := self._look()) == self._stamps:
            return None
        time.sleep(_SETTLE)
        if self._look() != stamps:
            return None
        for file, stamp in stamps.items():
            if file.suffix == ".py" and stamp != self._stamps.get(file):
                # Python would take it for current after an edit of the same second and size.
                with suppress(OSError):
                    Path(importlib.util.cache_from_source(str(file))).unlink()
        self._stamps = stamps
        return hashlib.blake2b(ascii(sorted(stamps.items())).encode()).hexdigest()

    def _is_own(self, place: str) -> bool:
        folder = Path(place)
        return folder.is_relative_to(self._folder) and "site-packages" not in folder.parts

    def _look(self) -> Stamps:
        began = time.thread_time()
        files: list[Path] = []
        with suppress(OSError):
            files = self._flow_files()
        stamps = {file: _stamp(file) for file in (*files, *self._modules)}
        self._cost = time.thread_time() - began
        return stamps


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
