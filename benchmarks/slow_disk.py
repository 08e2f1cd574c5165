"""Makes every sync of a file take longer, in all the programs that are started meanwhile."""

import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.driving import Failed
from benchmarks.processes import output_of

_SHIM = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int slowly(long call, int fd) {
    struct timespec left = {NANOS / 1000000000, NANOS % 1000000000};
    while (nanosleep(&left, &left)) {}
    return syscall(call, fd);
}
int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
"""
_TIME_A_SYNC = """
import os, tempfile, time
with tempfile.TemporaryFile() as file:
    began = time.monotonic()
    os.fdatasync(file.fileno())
    print(time.monotonic() - began)
"""


@contextmanager
def slower_by(ms):
    if shutil.which("cc") is None:
        raise Failed("--commit-delay needs a C compiler, `cc`.")
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # PostgreSQL may run as another user
        (folder / "slow.c").write_text(_SHIM)
        nanos = f"-DNANOS={round(ms * 1e6)}L"
        output_of("cc", "-shared", "-fPIC", nanos, "-o", "slow.so", "slow.c", cwd=folder)
        (folder / "slow.so").chmod(0o755)
        before = os.environ.get("LD_PRELOAD", "")
        os.environ["LD_PRELOAD"] = f"{folder / 'slow.so'} {before}"
        try:
            if float(output_of(sys.executable, "-c", _TIME_A_SYNC)) < ms / 1000:
                raise Failed(f"--commit-delay has no effect. Can programs run from {folder}?")
            yield
        finally:
            os.environ["LD_PRELOAD"] = before
