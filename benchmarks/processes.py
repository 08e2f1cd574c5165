"""Running other programs, and the venvs of the peers."""

import shlex
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.driving import Failed, kill_family

HERE = Path(__file__).parent
_LIMIT = 900  # seconds


def output_of(*command, **options):
    options.setdefault("cwd", HERE.parent)
    command = [str(word) for word in command]
    # Not the rest of the command, which may hold a database's password.
    name = shlex.join([Path(command[0]).name, *command[1:3]])
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            output, errors = process.communicate(timeout=_LIMIT)
        except subprocess.TimeoutExpired:
            raise Failed(f"{name} did not end in {_LIMIT} s.") from None
        finally:
            if process.poll() is None:
                kill_family(process.pid)
    if process.returncode:
        raise Failed(f"{name} ended with status {process.returncode}:\n{errors[-2000:]}")
    return output


def pins(peer):
    return HERE / "peers" / f"{peer}.txt"


def version(peer):
    return dict(line.split("==") for line in pins(peer).read_text().split())[peer]


def python_of(peer):
    """The interpreter of the peer's venv, which is made anew when its pins or Python change."""
    folder = HERE / ".venvs" / peer
    python, stamp = folder / "bin" / "python", folder / "installed"
    wanted = f"{sys.version}\n{pins(peer).read_text()}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        output_of(python, "-m", "pip", "install", "-r", pins(peer))
        stamp.write_text(wanted)
    return python
