"""nginx in front of a server, with the configuration that the manual gives."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support.waiting import until

MANUAL = Path(__file__).parents[2] / "docs" / "deployment.md"


@contextmanager
def proxy(folder, upstream):
    """Yield the HTTPS address. Only the ports and the paths differ from the manual's."""
    if (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")) is None:
        pytest.skip("sudo apt-get install --no-install-recommends nginx")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    site = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    for documented, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8420": urlsplit(upstream).netloc,
        "/etc/ssl": folder,
        "/var/log/nginx": folder,
    }.items():
        assert documented in site
        site = site.replace(documented, str(ours))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {temporary}\n{site}}}"
    )
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=flows"
    files = ["-keyout", folder / "flows.key", "-out", folder / "flows.pem"]
    subprocess.run([*certify.split(), *files], check=True, capture_output=True)
    with subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            until(lambda: (folder / "pid").exists() or process.poll(), "nginx to listen")
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
