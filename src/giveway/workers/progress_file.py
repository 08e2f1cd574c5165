"""A runner's steps in flight and its progress, in memory that it shares with its supervisor.

The supervisor reads it when it needs to, so a step costs no message for this.
"""

import math
import mmap
import struct

SIZE = 32 * 1024  # These bytes hold 100 names of 300 characters. Longer ones are cut off.

_PROGRESS = struct.Struct("dd")
_STEP_OFFSET = _PROGRESS.size  # The names follow, one on each line, and then a zero byte.
_BLANK = _PROGRESS.pack(math.inf, math.inf) + b"\0"

CONTENTS = _BLANK.ljust(SIZE, b"\0")


class ProgressFile:
    def __init__(self, fd: int) -> None:
        self._memory = mmap.mmap(fd, SIZE)

    def set_steps(self, names: list[str]) -> None:
        encoded = "\n".join(names).encode()[: SIZE - len(_BLANK)] + b"\0"
        self._memory[_STEP_OFFSET : _STEP_OFFSET + len(encoded)] = encoded

    def set_progress(self, done: float, total: float | None) -> None:
        _PROGRESS.pack_into(self._memory, 0, done, math.inf if total is None else total)

    def clear(self) -> None:
        self._memory[: len(_BLANK)] = _BLANK

    def steps(self) -> list[str]:
        names = self._memory[_STEP_OFFSET : self._memory.find(b"\0", _STEP_OFFSET)]
        return names.decode(errors="ignore").split("\n") if names else []  # It may be half written.

    def progress(self) -> tuple[float, float | None] | None:
        done, total = (_plain(number) for number in _PROGRESS.unpack_from(self._memory))
        return None if done is None else (done, total)

    def close(self) -> None:
        self._memory.close()


def _plain(number: float) -> float | None:
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number
