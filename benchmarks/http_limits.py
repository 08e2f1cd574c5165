"""The part of `benchmarks.limits` that is sent to a server, which inherits the cap on memory."""

import hashlib
import hmac
import http.client
import os
from contextlib import closing, contextmanager, suppress
from unittest import mock

import giveway
from benchmarks import driving as d
from benchmarks import pages

MIB = 2**20
SECRET = "0123456789abcdef" * 4
START, HOOK = "/api/projects/default/flows/take/start", "/hooks/default/take"

app = giveway.App()


@app.flow(webhook="LIMITS_SECRET")
def take(value: object = None) -> None:
    pass


@contextmanager
def probes(folder):
    """As `limits.probes`; and what gives the CPU seconds that the server has spent."""
    secrets = {"GIVEWAY_TOKEN": SECRET, "LIMITS_SECRET": SECRET}
    with (
        mock.patch.dict(os.environ, secrets),
        pages.serving(str(folder / "served.db"), f"{__name__}:app") as (pid, address),
    ):

        def post(path, body, **headers):
            with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
                with suppress(ConnectionError):  # it has answered, and stopped reading
                    connection.request(
                        "POST", path, body, {"Authorization": f"Bearer {SECRET}", **headers}
                    )
                answer = connection.getresponse()
                said = answer.read().decode()
            if answer.status >= http.client.INTERNAL_SERVER_ERROR:
                raise d.Failed(said)
            if answer.status >= http.client.BAD_REQUEST:
                raise giveway.InvalidInput(said)

        def start(*parts):
            post(START, b"".join([b'{"params": {"value": ', *parts, b"}}"]))

        def in_chunks(size):
            text = (b"x" * 1024 for _ in range(size // 1024))
            post(START, (p for its in ([b'{"params": {"value": "'], text, [b'"}}']) for p in its))

        def deliver(body):
            signature = hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
            post(HOOK, body, **{"X-Giveway-Signature": f"sha256={signature}"})

        yield (
            [
                ("HTTP body, bytes", lambda n: start(b'"', b"x" * n, b'"'), MIB, 100 * MIB),
                ("HTTP body, bytes in chunks", in_chunks, MIB, 100 * MIB),
                (
                    "HTTP body, items",
                    lambda n: start(b"[", b'{"a":1},' * n, b"0]"),
                    99_999,
                    2_000_000,
                ),
                ("HTTP body, depth", lambda n: start(b"[" * n, b"]" * n), 10, 100_000),
                ("webhook, bytes", lambda n: deliver(b'"' + b"x" * n + b'"'), MIB, 100 * MIB),
                (
                    "webhook, items",
                    lambda n: deliver(b"[" + b"{}," * n + b"0]"),
                    99_999,
                    5_000_000,
                ),
                ("webhook, depth", lambda n: deliver(b"[" * n + b"]" * n), 10, 100_000),
            ],
            lambda: d.cpu_seconds(pid),
        )
